#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "cuda/kernels.hpp"
#include "cuda/kernels/lines.hpp"
#include "cuda/tape.hpp"
#include "cuda/work.hpp"
#include "math/kernels.hpp"

namespace supple::cuda {
namespace {

constexpr int threads_for_short_rows = 128;

template <class Kernel>
SharedFunction function_for(const Kernel& kernel, bool option, Device& device) {
  return device.function({.header = "cuda/kernels/rows.cuh",
                          .call = fmt::format("{}<{}, {}, {}>", Kernel::name, type_name(kernel.input.type),
                                              type_name(kernel.output.type), option),
                          .threads = most_threads});
}

/// A thread takes one pack if there are few rows, for the least delay. With many it takes several, which
/// saves barriers and still keeps the row in the cache.
void launch(const SharedFunction& function, RowArguments arguments, Steps& steps) {
  constexpr int64_t many_rows_per_multiprocessor = 16;
  constexpr int64_t several = 8;
  const auto threads_for = [&](int64_t packs_each) {
    const auto threads = static_cast<std::uint64_t>(divide_up(arguments.columns, packs_each * row_pack_size));
    return static_cast<int>(std::min<std::uint64_t>(std::bit_ceil(threads), most_threads));
  };
  const bool are_many = arguments.rows >= many_rows_per_multiprocessor * steps.properties().multiprocessors;
  arguments.team = std::min(threads_for(1), std::max(threads_for(are_many ? several : 1), warp_size));
  const int threads = arguments.team > warp_size ? arguments.team : threads_for_short_rows;
  steps.launch(function, steps.blocks(divide_up(arguments.rows, threads / arguments.team)), arguments)
      .threads = threads;
}

struct Softmax {
  using Parameters = math::Softmax;

  Softmax(const Parameters& softmax, Device& device)
      : function(function_for(softmax, softmax.logarithm, device)) {}

  void bind(const Parameters& softmax, Steps& steps) const {
    launch(function, {softmax.input, softmax.output, {}, {}, softmax.rows, softmax.columns}, steps);
  }

  SharedFunction function;
};

struct Normalize {
  using Parameters = math::Normalize;

  Normalize(const Parameters& norm, Device& device) : function(function_for(norm, norm.center, device)) {}

  void bind(const Parameters& norm, Steps& steps) const {
    launch(function,
           {norm.input, norm.output, norm.scale, norm.bias, norm.rows, norm.columns, 0, norm.epsilon}, steps);
  }

  SharedFunction function;
};

}  // namespace

void add_row_kernels(runtime::KernelRegistry& registry, Device& device) {
  add_kernel<Softmax>(registry, device);
  add_kernel<Normalize>(registry, device);
}

}  // namespace supple::cuda
