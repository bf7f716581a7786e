#include "cuda/kernels/status.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "cuda/kernels.hpp"
#include "cuda/stream.hpp"
#include "math/findings.hpp"
#include "runtime/executor.hpp"

namespace supple::cuda {
namespace {

constexpr const char* header = "cuda/kernels/status.cuh";

using View = math::Settle::View;

template <class Bits, Bits infinity>
std::uint32_t kinds_among(const std::byte* elements, int64_t bytes) {
  constexpr Bits sign = Bits{1} << (8 * sizeof(Bits) - 1);
  std::uint32_t kinds = 0;
  for (int64_t offset = 0; offset < bytes; offset += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, elements + offset, sizeof bits);
    if ((bits & infinity) != infinity) continue;
    kinds |= bits == infinity            ? math::plus_infinity
             : bits == (infinity | sign) ? math::minus_infinity
                                         : math::nan;
  }
  return kinds;
}

/// Looked for once, on the host, since the GPU may hold the weight only in a packed form.
std::uint32_t kinds_in(const math::Settle::Constant& constant) {
  if (!is_float(constant.type)) return 0;
  const auto look = constant.type == DataType::float16    ? kinds_among<std::uint16_t, 0x7C00>
                    : constant.type == DataType::bfloat16 ? kinds_among<std::uint16_t, 0x7F80>
                    : constant.type == DataType::float32  ? kinds_among<std::uint32_t, 0x7F800000>
                                                          : kinds_among<std::uint64_t, 0x7FF0000000000000>;
  const auto note = [&](const std::byte* elements) -> Weight::Packed {
    return {std::make_shared<std::byte>(
        static_cast<std::byte>(look(elements, constant.weight->size_in_bytes())))};
  };
  return static_cast<std::uint32_t>(
      *constant.weight->packed(fmt::format("kinds of {}", constant.type), note));
}

/// An axis that broadcasts is looked at once.
int64_t distinct(const View& view, int64_t axis) {
  return view.elements.strides[axis] == 0 ? std::min<int64_t>(view.sizes[axis], 1) : view.sizes[axis];
}

int64_t count_elements(const View& view) {
  int64_t elements = view.sizes.empty() ? 0 : 1;
  for (int64_t axis = 0; axis < view.sizes.size; ++axis) elements *= distinct(view, axis);
  return elements;
}

void append_view(Steps& steps, const View& view) {
  const math::Address address = view.elements.address;
  steps.append(FloatView{{address.offset, address.base, view.type}, count_elements(view), view.sizes.size});
  for (int64_t axis = view.sizes.size; axis-- > 0;)
    steps.append(ViewAxis{Divisor(distinct(view, axis)), view.elements.strides[axis]});
}

class Settle {
 public:
  using Parameters = math::Settle;

  Settle(const Parameters& settle, Device& device)
      : only_alarms_(!settle.results.empty() && (settle.results[0].watch & math::only_alarms) != 0),
        function_(device.function({header, only_alarms_ ? "screen" : "settle"})) {
    for (const Parameters::Constant& constant : settle.constants) constant_kinds_ |= kinds_in(constant);
  }

  void bind(const Parameters& settle, Steps& steps) const {
    constexpr int64_t elements_per_thread = 32;
    const auto is_scanned = [](const Parameters::Result& result) {
      return result.source == math::Evidence::scan;
    };
    std::vector<Parameters::Result> all(settle.results.begin(), settle.results.end());
    std::ranges::stable_partition(all, std::not_fn(is_scanned));
    if (!only_alarms_) steps.keep_order();
    std::span rest(all);
    do {
      const std::span results = rest.first(std::min<std::size_t>(rest.size(), most_results));
      rest = rest.subspan(results.size());
      int64_t scanned = 0;
      for (const Parameters::Result& result : results)
        scanned += is_scanned(result) ? count_elements(result.view) : 0;
      steps.launch(function_, steps.blocks_for_threads(divide_up(scanned, elements_per_thread)),
                   SettleArguments{static_cast<int>(results.size()), static_cast<int>(settle.operands.size),
                                   constant_kinds_, std::ranges::all_of(rest, is_scanned)});
      for (const Parameters::Result& result : results)
        steps.append(SettledResult{result.origin, result.watch, result.source});
      for (const Parameters::Result& result : results) append_view(steps, result.view);
      for (const View& operand : settle.operands) append_view(steps, operand);
    } while (!rest.empty());
  }

  SharedFunction body() const { return only_alarms_ ? function_ : nullptr; }

 private:
  bool only_alarms_;
  SharedFunction function_;
  std::uint32_t constant_kinds_ = 0;
};

/// For values whose types and shapes only their slots know: it binds a `Settle` at each launch.
class LateSettle final : public runtime::Kernel {
 public:
  explicit LateSettle(std::unique_ptr<runtime::Kernel> settle) : settle_(std::move(settle)) {}

  static bool is_late(const View& view) { return view.elements.address && view.sizes.empty(); }

  runtime::BoundKernel bind(const void* parameters, runtime::Binder& binder) const override {
    return {launch,
            new (binder.table<Args>(1)) Args{settle_.get(), static_cast<const math::Settle*>(parameters)}};
  }

  std::string describe(const void* /*args*/, runtime::Stream& /*stream*/) const override {
    return "late=true";
  }

 private:
  struct Args {
    const runtime::Kernel* kernel;
    const math::Settle* settle;
  };

  struct Tables final : runtime::Binder {
    math::Address scratch(int64_t /*bytes*/) override {
      throw std::logic_error("settling needs no scratch memory");
    }
    void* allocate(int64_t bytes) override { return arena.allocate(std::max<int64_t>(bytes, 1)); }
    std::pmr::monotonic_buffer_resource arena;
  };

  static void launch(const void* erased, runtime::Stream& stream) {
    const auto [kernel, given] = *static_cast<const Args*>(erased);
    Tables tables;
    const auto complete = [&](View& view) {
      if (!is_late(view)) return;
      const runtime::Slot& slot = stream.executor().frame().slots[view.elements.address.base];
      auto* words = tables.table<int64_t>(2);
      words[0] = element_count(slot.shape, slot.type);
      words[1] = 1;
      view = {{view.elements.address, {words + 1, 1}}, slot.type, {words, 1}};
    };
    std::vector results(given->results.begin(), given->results.end());
    std::vector operands(given->operands.begin(), given->operands.end());
    for (math::Settle::Result& result : results) complete(result.view);
    std::ranges::for_each(operands, complete);
    const math::Settle settle{
        given->status, {results.data(), given->results.size}, {operands.data(), given->operands.size}};
    const runtime::BoundKernel bound = kernel->bind(&settle, tables);
    bound.launch(bound.args, stream);
  }

  std::unique_ptr<runtime::Kernel> settle_;
};

template <class Kind, int threads>
struct StatusKernel {
  using Parameters = Kind;

  StatusKernel(const Parameters& /*work*/, Device& device)
      : function(device.function({.header = header, .call = Kind::name, .threads = threads})) {}

  void bind(const Parameters& work, Steps& steps) const {
    steps.keep_order();
    steps.launch(function, {}, work);
  }

  static std::string describe(const Parameters& work, runtime::Stream& /*stream*/) {
    return fmt::format("debug={}", work.debug);
  }

  SharedFunction function;
};

}  // namespace

void add_status_kernels(runtime::KernelRegistry& registry, Device& device) {
  registry.add(math::Settle::name, [&device](const void* parameters) -> std::unique_ptr<runtime::Kernel> {
    const auto& settle = *static_cast<const math::Settle*>(parameters);
    auto kernel = std::make_unique<KernelOf<Settle>>(parameters, device);
    const bool is_late =
        std::ranges::any_of(settle.operands, LateSettle::is_late) ||
        std::ranges::any_of(settle.results, LateSettle::is_late, &math::Settle::Result::view);
    if (is_late) return std::make_unique<LateSettle>(std::move(kernel));
    return kernel;
  });
  add_kernel<StatusKernel<math::GetStatus, math::GetStatus::words>>(registry, device);
  add_kernel<StatusKernel<math::ClearStatus, 1>>(registry, device);
}

}  // namespace supple::cuda
