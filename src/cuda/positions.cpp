#include <algorithm>

#include "base/error.hpp"
#include "cuda/kernels.hpp"
#include "cuda/kernels/lines.hpp"
#include "cuda/tape.hpp"
#include "cuda/walk.hpp"
#include "math/selection.hpp"

namespace supple::cuda {
namespace {

constexpr const char* header = "cuda/kernels/positions.cuh";

struct Locate {
  using Parameters = math::Locate;

  Locate(const Parameters& /*locate*/, Device& device)
      : passes{device.function({header, "locate<false>"}), device.function({header, "locate<true>"})} {}

  void bind(const Parameters& locate, Steps& steps) const {
    constexpr int64_t least_share = 16 * usual_threads;
    const int64_t elements = count_pieces(locate.sizes, 1);
    const Grid grid = steps.blocks(divide_up(elements, least_share));
    const LocateArguments arguments{locate.input,
                                    locate.output,
                                    steps.scratch(grid.x * int64_t{sizeof(int64_t)}),
                                    elements,
                                    divide_up(elements, grid.x),
                                    locate.count,
                                    locate.sizes.size};
    for (const SharedFunction& pass : passes) {
      steps.launch(pass, grid, arguments);
      for (const int64_t size : locate.sizes) steps.append(Divisor(std::max<int64_t>(size, 1)));
    }
  }

  SharedFunction passes[2];
};

struct Top {
  using Parameters = math::Top;

  Top(const Parameters& top, Device& device)
      : function(device.function(
            {.header = header,
             .call = fmt::format("top<{}, {}>", type_name(top.type), word_name(size_of(top.type))),
             .threads = most_threads})) {}

  void bind(const Parameters& top, Steps& steps) const {
    constexpr int64_t thread_share = 8;
    const int64_t warps =
        std::min<int64_t>(divide_up(top.columns, thread_share * warp_size), most_threads / warp_size);
    steps.launch(function, steps.blocks(top.rows), top).threads = warps * warp_size;
  }

  SharedFunction function;
};

struct Search {
  using Parameters = math::Search;

  Search(const Parameters& /*search*/, Device& device) : function(device.function({header, "search"})) {}

  void bind(const Parameters& search, Steps& steps) const {
    steps.launch(function, steps.blocks_for_threads(search.rows * search.count), search);
  }

  SharedFunction function;
};

}  // namespace

void add_position_kernels(runtime::KernelRegistry& registry, Device& device) {
  add_kernel<Locate>(registry, device);
  add_kernel<Top>(registry, device);
  add_kernel<Search>(registry, device);
}

}  // namespace supple::cuda
