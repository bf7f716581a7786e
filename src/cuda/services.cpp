#include <algorithm>

#include "base/error.hpp"
#include "cuda/kernels.hpp"
#include "cuda/kernels/elements.hpp"
#include "cuda/tape.hpp"
#include "cuda/work.hpp"
#include "math/kernels.hpp"

namespace supple::cuda {
namespace {

constexpr const char* header = "cuda/kernels/services.cuh";

class Prefetch {
 public:
  using Parameters = math::Prefetch;

  Prefetch(const Parameters& /*request*/, Device& device)
      : device_(device), function_(device.function({header, "prefetch"})) {}

  void bind(const Parameters& request, Steps& steps) const {
    constexpr int64_t bytes_per_thread = 512;
    const PrefetchArguments arguments = locate(request);
    steps.keep_order();
    if (arguments.bytes > 0)
      steps.launch(function_, steps.blocks_for_threads(divide_up(arguments.bytes, bytes_per_thread)),
                   arguments);
  }

  std::string describe(const Parameters& request, runtime::Stream& stream) const {
    const auto [source, bytes] = locate(request);
    return fmt::format("length={} source={} issued={}", request.bytes, stream.resolve<const void>(source),
                       bytes);
  }

 private:
  /// More than L2 holds would only push out the start. A weight that no kernel reads is not on the GPU at
  /// all.
  PrefetchArguments locate(const Parameters& request) const {
    const int64_t bytes =
        std::min({request.bytes, request.available, int64_t{device_.properties().l2_bytes}});
    if (request.weight == nullptr) return {request.source, bytes};
    const std::span form = device_.working_form(*request.weight);
    return {{static_cast<int64_t>(device_pointer(form.data())) + request.weight_offset, weights_base},
            std::clamp<int64_t>(std::ssize(form) - request.weight_offset, 0, bytes)};
  }

  Device& device_;
  SharedFunction function_;
};

struct Random {
  using Parameters = math::Random;

  Random(const Parameters& random, Device& device)
      : draw(device.function({header, fmt::format("draw<{}>", type_name(random.type))})),
        count(device.function({.header = header, .call = "count_draw", .threads = 1})) {}

  void bind(const Parameters& random, Steps& steps) const {
    steps.draw();
    steps.launch(
        draw,
        steps.blocks_for_threads(divide_up(random.count * size_of(random.type), sizeof(math::RandomBlock))),
        random);
    steps.launch(count, {});
  }

  SharedFunction draw;
  SharedFunction count;
};

}  // namespace

void add_service_kernels(runtime::KernelRegistry& registry, Device& device) {
  add_kernel<Prefetch>(registry, device);
  add_kernel<Random>(registry, device);
}

}  // namespace supple::cuda
