#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "cpu/kernels.hpp"
#include "math/kernels.hpp"

namespace supple::cpu {
namespace {

/// More than the second-level cache holds would only push out the start.
int64_t cache_bytes() {
  static const int64_t bytes = std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10);
  return bytes;
}

struct Prefetch {
  using Parameters = math::Prefetch;

  struct Args {
    math::Prefetch request;
    int64_t issued;
  };

  static Args bind(Parameters request, runtime::Binder& /*binder*/) {
    if (request.weight != nullptr) {
      request.source = {
          reinterpret_cast<std::intptr_t>(request.weight->working_form().get()) + request.weight_offset,
          runtime::weights_base};
    }
    return {request, std::min({request.bytes, request.available, cache_bytes()})};
  }

  static void launch(const Args& args, Stream& stream) {
    prefetch(stream.resolve<const void>(args.request.source), args.issued);
  }

  static std::string describe(const Args& args, Stream& stream) {
    return fmt::format("length={} source={} issued={}", args.request.bytes,
                       stream.resolve<const void>(args.request.source), args.issued);
  }
};

}  // namespace

void add_prefetch_kernel(runtime::KernelRegistry& registry, Device& device) {
  registry.add<Prefetch>(device);
}

}  // namespace supple::cpu
