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

constexpr int most_held_packs = 8;

/// A function of kernels/rows.cuh. If the rows' length is known and not too great, a team holds a whole row
/// in its registers.
class RowKernel {
 public:
  template <class Kernel>
  RowKernel(const Kernel& kernel, bool option, Device& device) {
    constexpr int largest_holding_team = 256;
    const bool holds_all =
        kernel.columns > 0 && kernel.columns <= largest_holding_team * most_held_packs * row_pack_size;
    int64_t held = 1;
    if (holds_all) {
      team_ = team_for(kernel.columns, most_held_packs);
      held = divide_up(kernel.columns, int64_t{team_} * row_pack_size);
    }
    function_ = device.function(
        {.header = "cuda/kernels/rows.cuh",
         .call = fmt::format("{}<{}, {}, RowShare<{}, {}>, {}>", Kernel::name, type_name(kernel.input.type),
                             type_name(kernel.output.type), held, holds_all, option),
         .threads = holds_all ? threads_for(team_) : most_threads});
  }

  /// In the other case a thread takes one pack if there are few rows, for the least delay. With many it takes
  /// several, which saves barriers and still keeps the row in the cache.
  void launch(RowArguments arguments, Steps& steps) const {
    constexpr int64_t many_rows_per_multiprocessor = 16;
    const bool are_many = arguments.rows >= many_rows_per_multiprocessor * steps.properties().multiprocessors;
    arguments.team = team_ > 0 ? team_ : team_for(arguments.columns, are_many ? most_held_packs : 1);
    const int threads = threads_for(arguments.team);
    steps.launch(function_, steps.blocks(divide_up(arguments.rows, threads / arguments.team)), arguments)
        .threads = threads;
  }

 private:
  /// Up to a warp, each thread gets just one pack.
  static int team_for(int64_t columns, int64_t packs_each) {
    const int64_t packs = divide_up(columns, row_pack_size);
    const int64_t threads = std::max(std::min<int64_t>(packs, warp_size), divide_up(packs, packs_each));
    return static_cast<int>(std::min<std::uint64_t>(std::bit_ceil<std::uint64_t>(threads), most_threads));
  }

  static int threads_for(int team) { return team > warp_size ? team : threads_for_short_rows; }

  int team_ = 0;
  SharedFunction function_;
};

struct Softmax {
  using Parameters = math::Softmax;

  Softmax(const Parameters& softmax, Device& device) : kernel(softmax, softmax.logarithm, device) {}

  void bind(const Parameters& softmax, Steps& steps) const {
    kernel.launch({softmax.input, softmax.output, {}, {}, softmax.rows, softmax.columns}, steps);
  }

  RowKernel kernel;
};

struct Normalize {
  using Parameters = math::Normalize;

  Normalize(const Parameters& norm, Device& device) : kernel(norm, norm.center, device) {}

  void bind(const Parameters& norm, Steps& steps) const {
    kernel.launch({norm.input, norm.output, norm.scale, norm.bias, norm.rows, norm.columns, 0, norm.epsilon,
                   norm.center ? 1 : 0},
                  steps);
    if (norm.rows == 1 && norm.input.type == norm.output.type)
      steps.declare({norm.output, norm.columns, true});
  }

  RowKernel kernel;
};

}  // namespace

void add_row_kernels(runtime::KernelRegistry& registry, Device& device) {
  add_kernel<Softmax>(registry, device);
  add_kernel<Normalize>(registry, device);
}

}  // namespace supple::cuda
