#include <algorithm>

#include "base/error.hpp"
#include "cuda/kernels.hpp"
#include "cuda/kernels/elements.hpp"
#include "cuda/tape.hpp"
#include "cuda/walk.hpp"
#include "math/selection.hpp"

namespace supple::cuda {
namespace {

constexpr const char* header = "cuda/kernels/indexing.cuh";

std::string route_name(const math::Gather& route, int count) {
  std::string name = fmt::format("Route<{}, {}", route.sizes.size, count);
  for (const math::Gather::Index& index : route.indices) name += ", " + type_name(index.type);
  return name + ">";
}

void launch_route(const SharedFunction& function, const math::Gather& route, int count, Steps& steps,
                  math::Address winners = {}) {
  steps.launch(function, steps.blocks_for_threads(count_pieces(route.sizes, count)),
               RouteArguments{route.output, winners, route.data.address});
  for (const math::Gather::Index& index : route.indices)
    steps.append(IndexedAxis{index.extent, index.stride});
  append_walk(steps, route.sizes, count);
  append_operand(steps, route.data);
  for (const math::Gather::Index& index : route.indices) append_operand(steps, index.values);
}

class Gather {
 public:
  using Parameters = math::Gather;

  Gather(const Parameters& gather, Device& device) {
    const auto is_shared_by_a_row = [](const Parameters::Index& index) {
      return index.values.strides.back() == 0;
    };
    count_ = std::ranges::all_of(gather.indices, is_shared_by_a_row) ? pack_size(gather.width) : 1;
    function_ = device.function(
        {header, fmt::format("gather<{}, {}>", route_name(gather, count_), word_name(gather.width))});
  }

  void bind(const Parameters& gather, Steps& steps) const { launch_route(function_, gather, count_, steps); }

  SharedFunction body() const { return function_; }

 private:
  int count_;
  SharedFunction function_;
};

class Scatter {
 public:
  using Parameters = math::Scatter;

  Scatter(const Parameters& scatter, Device& device) {
    const std::string route = route_name(scatter.route, 1);
    if (scatter.combines) {
      passes_ = {device.function(
          {header, fmt::format("scatter_combining<{}, {}, {}, formula::{}>", route, type_name(scatter.type),
                               scatter.route.width == 4 ? "unsigned" : "unsigned long long",
                               info_of(info_of(scatter.reducer).combine).name)})};
      return;
    }
    for (const char* pass : {"clear", "bid", "store"}) {
      passes_.push_back(device.function({header, fmt::format("scatter<{}, {}, ScatterPass::{}>", route,
                                                             word_name(scatter.route.width), pass)}));
    }
  }

  void bind(const Parameters& scatter, Steps& steps) const {
    const math::Gather& route = scatter.route;
    int64_t reach = 1;
    for (int64_t axis = 0; axis < route.sizes.size; ++axis)
      reach += (route.sizes[axis] - 1) * route.data.strides[axis];
    for (const math::Gather::Index& index : route.indices)
      reach += std::max<int64_t>(index.extent - 1, 0) * index.stride;
    const math::Address winners =
        scatter.combines ? math::Address() : steps.scratch(reach * int64_t{sizeof(int64_t)});
    for (const SharedFunction& pass : passes_) launch_route(pass, route, 1, steps, winners);
  }

 private:
  std::vector<SharedFunction> passes_;
};

}  // namespace

void add_index_kernels(runtime::KernelRegistry& registry, Device& device) {
  add_kernel<Gather>(registry, device);
  add_kernel<Scatter>(registry, device);
}

}  // namespace supple::cuda
