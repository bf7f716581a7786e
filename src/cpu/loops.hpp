#pragma once

// The precompiled loops that tapes are made of: one for each formula and type.

#include <cstddef>

#include "math/tape.hpp"

namespace supple::cpu {

/// Loops walk a row in groups of this many elements, or in vectors that divide such a group.
inline constexpr int64_t group_size = 16;

/// Where a value lies for a block of rows.
struct Slot {
  const std::byte* data;
  int64_t row_bytes;
  /// 1 if a row's elements are adjacent. 0 if they are all the same, and one group of copies stands for them.
  int64_t step;
};

/// Computes a block of at least one element from the slots that `operands` numbers. `output` may be the very
/// elements of an operand.
using Loop = void (*)(const Slot* slots, const std::uint8_t* operands, std::byte* output,
                      int64_t output_row_bytes, int64_t rows, int64_t columns);

// Each of these returns null if there is no such loop. `type` is that of the formula's last operand.

Loop float32_loop(math::Formula formula);
Loop element_loop(math::Formula formula, DataType type);

/// For integers of 1 or 2 bytes, and the formulas in which the low bits of a result need no higher ones.
Loop wrapping_loop(math::Formula formula, int width);

/// Between two compute types, a type and its compute type, or a type and itself; or from float64 to any
/// float.
Loop cast_loop(DataType from, DataType to);

}  // namespace supple::cpu
