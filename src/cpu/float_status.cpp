#include "cpu/float_status.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <thread>

#include "base/elements.hpp"
#include "math/findings.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/float_status.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

/// As integers, a float's bits are greatest for +inf and NaN if taken as signed, and for -inf and NaN if not.
template <class Bits, Bits infinity>
std::uint32_t screen(const std::byte* data, int64_t row_bytes, int64_t rows, int64_t columns) {
  const hn::ScalableTag<Bits> tag;
  const hn::RebindToSigned<decltype(tag)> signed_tag;
  constexpr int64_t width = hn::MaxLanes(decltype(tag)());
  auto positive = hn::Zero(signed_tag);
  auto negative = hn::Zero(tag);
  const auto take = [&](auto x, auto y) HWY_ATTR {
    positive = hn::Max(positive, hn::Max(hn::BitCast(signed_tag, x), hn::BitCast(signed_tag, y)));
    negative = hn::Max(negative, hn::Max(x, y));
  };
  for (int64_t row = 0; row < rows; ++row) {
    const auto* bits = reinterpret_cast<const Bits*>(data + row * row_bytes);
    int64_t column = 0;
    for (; column + 2 * width <= columns; column += 2 * width)
      take(hn::LoadU(tag, bits + column), hn::LoadU(tag, bits + column + width));
    for (; column < columns; column += width)
      take(load_some(tag, bits + column, std::min(columns - column, width)), hn::Zero(tag));
  }

  // Flipping the sign bit orders the negative ones as signed numbers too.
  const auto limit = hn::Set(signed_tag, infinity);
  const auto flipped =
      hn::BitCast(signed_tag, hn::Xor(negative, hn::Set(tag, Bits{1} << (8 * sizeof(Bits) - 1))));
  const auto worst = hn::Max(positive, flipped);
  if (hn::AllTrue(signed_tag, worst < limit)) return 0;
  if (!hn::AllFalse(signed_tag, limit < worst)) return math::non_finite;
  return (hn::AllTrue(signed_tag, positive < limit) ? 0 : int{math::plus_infinity}) |
         (hn::AllTrue(signed_tag, flipped < limit) ? 0 : int{math::minus_infinity});
}

}  // namespace

Screen find_screen(DataType type) {
  if (type == DataType::float16) return screen<std::uint16_t, 0x7C00>;
  if (type == DataType::bfloat16) return screen<std::uint16_t, 0x7F80>;
  return type == DataType::float64 ? screen<std::uint64_t, 0x7FF0000000000000>
                                   : screen<std::uint32_t, 0x7F800000>;
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(find_screen);

Screen screen_for(DataType type) { return SUPPLE_DISPATCH(find_screen)(type); }

std::pair<std::uint32_t, bool> classify(const std::byte* element, DataType type) {
  const double value = is_float(type) ? number_at(element, type, 0) : 1;
  if (std::isfinite(value)) return {0, value == 0};
  return {std::isnan(value) ? math::nan : value > 0 ? math::plus_infinity : math::minus_infinity, false};
}

void examine(const Suspect& suspect, int64_t rows, int64_t columns, math::FloatStatus& status) {
  const math::Instruction& instruction = suspect.instruction;
  std::uint32_t results = 0;
  std::uint32_t bits = 0;
  bool met_nan = false;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const auto at = [&](const Slot& slot, DataType type) {
        return classify(slot.data + row * slot.row_bytes + column * slot.step * size_of(type), type);
      };
      const std::uint32_t result = at(suspect.result, instruction.type).first & instruction.watch;
      if (result == 0) continue;
      std::uint32_t operands = 0;
      bool has_zero = false;
      for (int i = 0; i < info_of(instruction.formula).arity; ++i) {
        const auto [kind, is_zero] = at(suspect.operands[i], suspect.operand_types[i]);
        operands |= kind;
        has_zero = has_zero || is_zero;
      }
      results |= result;
      bits |= math::judge(result, operands, has_zero);
      met_nan = met_nan || (result & operands & math::nan) != 0;
    }
  }

  const std::atomic_ref lock(status.findings.lock);
  while (lock.exchange(1, std::memory_order_acquire) != 0) std::this_thread::yield();
  math::note(status, instruction.formula == math::Formula::Watch
                         ? math::Finding::of_sums(results)
                         : math::Finding{0, bits, met_nan, suspect.step, instruction.origin});
  lock.store(0, std::memory_order_release);
}

}  // namespace supple::cpu
#endif
