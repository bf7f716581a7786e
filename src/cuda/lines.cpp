#include "cuda/kernels/lines.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "cuda/kernels.hpp"
#include "cuda/tape.hpp"
#include "cuda/work.hpp"
#include "math/kernels.hpp"

namespace supple::cuda {
namespace {

constexpr int64_t threads_per_multiprocessor = 1024;
constexpr int64_t least_thread_share = 4;
constexpr int64_t most_parts = 256;

int64_t power_of_two(int64_t least) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(least)));
}

template <class Kernel>
SharedFunction function_for(const char* name, const Kernel& kernel, Device& device) {
  const math::ReducerInfo& reducer = info_of(kernel.reducer);
  return device.function(
      {"cuda/kernels/lines.cuh",
       fmt::format("{0}<Reducer<{1}, formula::{2}, math::Formula::{2}, math::Finish({3})>, {4}, {5}>", name,
                   type_name(kernel.type), info_of(reducer.combine).name, static_cast<int>(reducer.finish),
                   type_name(kernel.input.type), type_name(kernel.output.type))});
}

/// With `may_split`, few and long lines are cut into parts, so that they too fill the GPU.
LineArguments share_out(const math::Lines& lines, bool may_split, const Steps& steps) {
  const int64_t count = lines.outer * lines.inner;
  const int64_t useful = divide_up(lines.extent, least_thread_share);
  const int64_t wanted = divide_up(threads_per_multiprocessor * steps.properties().multiprocessors, count);
  // A warp should read neighbours: along a dense line, or across the others.
  const int64_t across = std::min<int64_t>(power_of_two(lines.inner), warp_size);
  const int64_t team =
      std::min(power_of_two(std::min(useful, std::max(wanted, warp_size / across))), usual_threads / across);
  const int64_t parts =
      may_split ? std::clamp<int64_t>(std::min(wanted, useful / least_thread_share) / team, 1, most_parts)
                : 1;
  return {.segments = count * parts,
          .extent = lines.extent,
          .part_length = divide_up(lines.extent, parts),
          .parts = Divisor(parts),
          .inner = Divisor(lines.inner),
          .team = static_cast<int>(team)};
}

void launch(const SharedFunction& function, const LineArguments& arguments, Steps& steps) {
  steps.launch(function, steps.blocks_for_threads(arguments.segments * arguments.team), arguments);
}

/// If the lines are in parts, has `reduce` leave each part's total in `partials`.
void total_parts(const SharedFunction& reduce, LineArguments& arguments, Steps& steps) {
  if (arguments.parts.size == 1) return;
  arguments.partials = steps.scratch(arguments.segments * partial_bytes);
  launch(reduce, arguments, steps);
}

struct Reduce {
  using Parameters = math::Reduce;

  Reduce(const Parameters& reduce, Device& device) : function(function_for("reduce", reduce, device)) {}

  void bind(const Parameters& reduce, Steps& steps) const {
    LineArguments arguments = share_out(reduce.lines, true, steps);
    arguments.input = reduce.input;
    total_parts(function, arguments, steps);
    if (const math::Address partials = arguments.partials) {
      arguments = share_out({reduce.lines.outer, arguments.parts.size, reduce.lines.inner}, false, steps);
      arguments.partials = partials;
    }
    arguments.output = reduce.output;
    launch(function, arguments, steps);
  }

  SharedFunction body() const { return function; }

  SharedFunction function;
};

struct Accumulate {
  using Parameters = math::Accumulate;

  Accumulate(const Parameters& accumulate, Device& device)
      : totals(function_for("reduce", accumulate, device)),
        function(function_for("accumulate", accumulate, device)) {}

  void bind(const Parameters& accumulate, Steps& steps) const {
    LineArguments arguments = share_out(accumulate.lines, true, steps);
    arguments.input = accumulate.input;
    arguments.exclusive = accumulate.exclusive;
    arguments.reverse = accumulate.reverse;
    total_parts(totals, arguments, steps);
    arguments.output = accumulate.output;
    launch(function, arguments, steps);
  }

  SharedFunction totals;
  SharedFunction function;
};

struct Blend {
  using Parameters = math::Blend;

  Blend(const Parameters& blend, Device& device)
      : function(device.function(
            {"cuda/kernels/blend.cuh", fmt::format("blend<{}>", type_name(blend.input.type))})) {}

  void bind(const Parameters& blend, Steps& steps) const {
    steps.launch(function, steps.blocks_for_threads(blend.lines.outer * blend.count * blend.lines.inner),
                 blend);
  }

  SharedFunction function;
};

}  // namespace

void add_line_kernels(runtime::KernelRegistry& registry, Device& device) {
  add_kernel<Reduce>(registry, device);
  add_kernel<Accumulate>(registry, device);
  add_kernel<Blend>(registry, device);
}

}  // namespace supple::cuda
