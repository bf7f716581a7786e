#pragma once

#include <cstdint>

namespace supple::math {

/// The label of one of the model's nodes. To a device it is only a token.
using Origin = const char*;

/// The bits of a status.
enum Fault : std::uint32_t { overflow = 1, invalid = 2, divide_by_zero = 4 };

/// Kinds of value that are not finite, as a set.
enum NonFinite : std::uint8_t {
  plus_infinity = 1,
  minus_infinity = 2,
  nan = 4,
  infinities = 3,
  non_finite = 7
};

/// The fault in getting a result of the kinds `result` from operands of the kinds `operands`, if any.
constexpr std::uint32_t judge(std::uint32_t result, std::uint32_t operands, bool has_zero_operand) {
  const std::uint32_t infinite = has_zero_operand ? divide_by_zero : overflow;
  return ((result & infinities) != 0 && operands == 0 ? infinite : 0) |
         ((result & nan) != 0 && (operands & nan) == 0 ? invalid : 0U);
}

/// The part of a float status that passes to and from the host with each run.
struct StickyStatus {
  std::uint32_t bits[2];  ///< Normal, and debug.
  Origin first;           ///< The first node at fault since the debug status was cleared.
  bool nan_came_first;    ///< Whether before that, a kernel met a NaN that it had not made.
  int fault_count;        ///< Of this run.

  constexpr void clear(bool debug) {
    bits[debug ? 1 : 0] = 0;
    if (!debug) return;
    first = nullptr;
    nan_came_first = false;
  }
};

/// A context's float status, in device memory. All zeros is a clear one.
struct FloatStatus : StickyStatus {
  static constexpr int max_faults = 16;

  /// Some of the nodes at fault in this run, for a repair.
  struct Fault {
    Origin origin;
    std::uint32_t bits;
  };
  Fault faults[max_faults];

  /// What the running kernel has found, which the `Settle` after it takes over.
  struct Findings {
    std::uint32_t lock;
    bool any;
    bool met_nan;
    std::uint8_t doubts;  ///< The kinds of value, not finite, among the kernel's own sums.
    std::uint32_t bits;
    int first_step;  ///< The first instruction at fault, if there are `bits`.
    Origin first;
  } findings;
};

}  // namespace supple::math
