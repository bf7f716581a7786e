#include "cuda/work.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "cuda/stream.hpp"

namespace supple::cuda {
namespace {

void launch_work(const void* args, runtime::Stream& stream) {
  static_cast<Stream&>(stream).launch(*static_cast<const Work*>(args));
}

template <class T>
math::Array<T> kept(std::span<const T> values, runtime::Binder& binder) {
  T* table = binder.table<T>(std::ssize(values));
  std::ranges::uninitialized_copy(values, std::span(table, values.size()));
  return {table, std::ssize(values)};
}

}  // namespace

void Steps::align() {
  while (std::span(words_).size_bytes() % argument_alignment != 0) words_.push_back(0);
}

Step& Steps::launch(const SharedFunction& function, Grid grid) {
  align();
  return steps_.emplace_back(Step{function.get(), grid, static_cast<unsigned>(function->source.threads),
                                  static_cast<unsigned>(function->source.shared_bytes),
                                  static_cast<int>(std::span(words_).size_bytes())});
}

math::Address Steps::scratch(int64_t bytes, DataType type) {
  uses_scratch_ = true;
  math::Address address = binder_.scratch(bytes);
  address.type = type;
  return address;
}

Grid Steps::blocks(int64_t count) const {
  constexpr int64_t blocks_per_multiprocessor = 32;
  const auto covering = static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
  return {static_cast<unsigned>(std::min(covering, blocks_per_multiprocessor * properties_.multiprocessors))};
}

const Work* work_of(const runtime::BoundKernel& bound) {
  return bound.launch == launch_work ? static_cast<const Work*>(bound.args) : nullptr;
}

runtime::BoundKernel Kernel::bind(const void* parameters, runtime::Binder& binder) const {
  constexpr std::size_t usual_words = 96;
  std::array<std::uint64_t, 2 * usual_words> stack;
  std::pmr::monotonic_buffer_resource memory(stack.data(), sizeof stack);
  Steps steps(binder, properties_, memory);
  steps.words_.reserve(usual_words);
  add_steps(parameters, steps);
  steps.align();  // So that the arguments of neighbours are uploaded as one piece.
  const std::span bytes = std::as_bytes(std::span(steps.words_));
  return {launch_work,
          new (binder.table<Work>(1))
              Work{this, parameters, kept<Step>(steps.steps_, binder), kept(bytes, binder), Digest::of(bytes),
                   steps.row_, steps.uses_scratch_, steps.is_ordered_, steps.draws_}};
}

std::string Kernel::describe(const void* args, runtime::Stream& stream) const {
  const Work& work = *static_cast<const Work*>(args);
  std::string steps;
  for (const auto& [function, grid, threads, shared_bytes, offset] : work.steps) {
    steps += fmt::format("{}{} grid={}x{}x{} threads={} shared={}", steps.empty() ? "" : "; ",
                         function->source.call, grid.x, grid.y, grid.z, threads, shared_bytes);
  }
  return fmt::format("{}steps=[{}]", details(work.parameters, stream), steps);
}

}  // namespace supple::cuda
