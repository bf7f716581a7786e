#pragma once

#include <cstdint>

namespace supple::math {

/// The arithmetic of sizes, the same when folded at load and when run for a new shape.
enum class IntegerOp : std::uint8_t { add, multiply, divide, min, max, equal, less_equal, select };

/// Returns false on overflow. `divide` rounds down, and gives 0 for a zero divisor, which a constraint
/// reports. Comparisons give 0 or 1. `select` gives `b` if `a` is not zero, and otherwise `c`.
constexpr bool compute(IntegerOp op, std::int64_t a, std::int64_t b, std::int64_t c, std::int64_t& result) {
  switch (op) {
    case IntegerOp::add: return !__builtin_add_overflow(a, b, &result);
    case IntegerOp::multiply: return !__builtin_mul_overflow(a, b, &result);
    case IntegerOp::divide:
      if (b == -1) return !__builtin_mul_overflow(a, b, &result);
      result = b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
      break;
    case IntegerOp::min: result = a < b ? a : b; break;
    case IntegerOp::max: result = a < b ? b : a; break;
    case IntegerOp::equal: result = a == b ? 1 : 0; break;
    case IntegerOp::less_equal: result = a <= b ? 1 : 0; break;
    case IntegerOp::select: result = a != 0 ? b : c; break;
  }
  return true;
}

}  // namespace supple::math
