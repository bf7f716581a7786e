#pragma once

#include <utility>

#include "cpu/loops.hpp"
#include "math/float_status.hpp"

namespace supple::cpu {

/// Looks through rows of floats, at the speed of reading them. Gives every `math::NonFinite` kind that is
/// there; with a NaN it may give the others too.
using Screen = std::uint32_t (*)(const std::byte* data, int64_t row_bytes, int64_t rows, int64_t columns);
Screen screen_for(DataType type);

/// The slow path, for a block in which a screen has found something: judges each of an instruction's results
/// by its operands, and adds to the status's findings. `step` is the instruction's position.
struct Suspect {
  const math::Instruction& instruction;
  int step = 0;
  Slot result;
  Slot operands[3];
  DataType operand_types[3];
};
void examine(const Suspect& suspect, int64_t rows, int64_t columns, math::FloatStatus& status);

/// The `math::NonFinite` kind of an element, or 0; and whether it is zero.
std::pair<std::uint32_t, bool> classify(const std::byte* element, DataType type);

}  // namespace supple::cpu
