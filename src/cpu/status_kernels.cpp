#include <algorithm>
#include <atomic>
#include <mutex>

#include "base/error.hpp"
#include "cpu/float_status.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"
#include "math/findings.hpp"
#include "math/kernels.hpp"
#include "runtime/executor.hpp"

namespace supple::cpu {
namespace {

using math::FloatStatus;

/// Exactly the kinds of value, not finite, among the elements from `axis` inwards.
std::uint32_t kinds_in(const std::byte* data, const math::Settle::View& view, int axis = 0) {
  const int64_t width = size_of(view.type);
  const int64_t stride = view.elements.strides[axis];
  const int64_t size = stride == 0 ? std::min<int64_t>(view.sizes[axis], 1) : view.sizes[axis];
  const bool is_last = axis + 1 == view.sizes.size;
  if (is_last && stride == 1 && screen_for(view.type)(data, 0, 1, size) == 0) return 0;
  std::uint32_t kinds = 0;
  for (int64_t i = 0; i < size; ++i) {
    const std::byte* part = data + i * stride * width;
    kinds |= is_last ? classify(part, view.type).first : kinds_in(part, view, axis + 1);
  }
  return kinds;
}

std::uint32_t kinds_in(const std::byte* data, DataType type, int64_t bytes) {
  const int64_t stride = 1;
  const int64_t count = bytes / size_of(type);
  return is_float(type) ? kinds_in(data, {{{}, {&stride, 1}}, type, {&count, 1}}) : 0;
}

std::uint32_t kinds_in(const math::Settle::View& view, Stream& stream) {
  const auto* data = stream.resolve<const std::byte>(view.elements.address);
  if (!view.sizes.empty()) return kinds_in(data, view);
  const runtime::Slot& slot = stream.executor().frame().slots[view.elements.address.base];
  return kinds_in(data, slot.type, slot.size_in_bytes());
}

class Settle {
 public:
  using Parameters = math::Settle;

  struct Args {
    const Settle* kernel;
    const Parameters* settle;
    math::Address status;  ///< Here, so that a healthy launch reads nothing else.
    bool scans;
  };

  Settle(const Parameters& settle, Device& /*device*/)
      : constants_(settle.constants.begin(), settle.constants.end()) {
    for (const Parameters::Result& result : settle.results) screens_.push_back(screen_for(result.view.type));
  }

  Args bind(const Parameters& settle, runtime::Binder& /*binder*/) const {
    const auto is_scanned = [](const Parameters::Result& result) {
      return result.source == math::Evidence::scan;
    };
    return {this, &settle, settle.status, std::ranges::any_of(settle.results, is_scanned)};
  }

  static void launch(const Args& args, Stream& stream) {
    FloatStatus& status = *stream.resolve<FloatStatus>(args.status);
    if (status.findings.any || args.scans) args.kernel->settle(*args.settle, status, stream);
  }

  static std::string describe(const Args& args, Stream& stream) {
    return fmt::format("scans={} bits={}", args.scans, stream.resolve<FloatStatus>(args.status)->bits[0]);
  }

 private:
  /// A kernel's own sums come first, then its epilogue, then what it stored.
  void settle(const Parameters& settle, FloatStatus& status, Stream& stream) const {
    const auto judge_results = [&](bool stored) {
      for (int64_t i = 0; i < settle.results.size; ++i) {
        const auto& [source, watch, origin, view] = settle.results[i];
        if ((source == math::Evidence::scan) != stored || (!stored && status.findings.doubts == 0)) continue;
        const std::uint32_t kinds =
            watch & (source == math::Evidence::doubts ? status.findings.doubts
                                                      : scan(view, screens_[i], watch, stream));
        if (kinds != 0) math::settle_results(status, origin, kinds, operand_kinds(settle, stream));
      }
    };
    if (status.findings.any) {
      judge_results(false);
      math::settle_findings(status);
    }
    judge_results(true);
  }

  static std::uint32_t scan(const Parameters::View& view, Screen screen, std::uint32_t watch,
                            Stream& stream) {
    const auto* data = stream.resolve<const std::byte>(view.elements.address);
    if (view.sizes.size == 1 && view.elements.strides[0] == 1) {
      // In the shares in which the kernel wrote it, so that each thread reads from its own cache.
      const int64_t width = size_of(view.type);
      std::atomic<std::uint32_t> found = 0;
      parallel_for(stream.pool(), view.sizes[0], 0.008 * static_cast<double>(view.sizes[0] * width),
                   [&](int64_t begin, int64_t end) {
                     if (const std::uint32_t kinds = screen(data + begin * width, 0, 1, end - begin))
                       found |= kinds;
                   });
      if ((found & watch) == 0) return 0;
    }
    return kinds_in(view, stream);
  }

  std::uint32_t operand_kinds(const Parameters& settle, Stream& stream) const {
    std::call_once(constants_seen_, [&] {
      for (const auto& [weight, type] : constants_) {
        constant_kinds_ |= kinds_in(weight->bytes().get(), type, weight->size_in_bytes());
      }
    });
    std::uint32_t kinds = constant_kinds_;
    for (const Parameters::View& operand : settle.operands) {
      kinds |= kinds_in(operand, stream);
    }
    return kinds;
  }

  std::vector<Screen> screens_;
  std::vector<Parameters::Constant> constants_;
  mutable std::once_flag constants_seen_;
  mutable std::uint32_t constant_kinds_ = 0;
};

struct GetStatus {
  using Parameters = math::GetStatus;

  static Parameters bind(const Parameters& get, runtime::Binder& /*binder*/) { return get; }

  static void launch(const Parameters& get, Stream& stream) {
    auto* words = stream.resolve<std::uint32_t>(get.output);
    std::fill_n(words, Parameters::words, 0);
    words[0] = stream.resolve<FloatStatus>(get.status)->bits[get.debug ? 1 : 0];
  }

  static std::string describe(const Parameters& get, Stream& stream) {
    return fmt::format("debug={} bits={}", get.debug, *stream.resolve<std::uint32_t>(get.output));
  }
};

struct ClearStatus {
  using Parameters = math::ClearStatus;

  static Parameters bind(const Parameters& clear, runtime::Binder& /*binder*/) { return clear; }
  static void launch(const Parameters& clear, Stream& stream) {
    stream.resolve<FloatStatus>(clear.status)->clear(clear.debug);
  }
  static std::string describe(const Parameters& clear) { return fmt::format("debug={}", clear.debug); }
};

}  // namespace

void add_status_kernels(runtime::KernelRegistry& registry, Device& device) {
  registry.add<Settle>(device);
  registry.add<GetStatus>(device);
  registry.add<ClearStatus>(device);
}

}  // namespace supple::cpu
