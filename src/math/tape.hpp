#pragma once

#include "math/arguments.hpp"
#include "math/float_status.hpp"
#include "math/formulas.hpp"

namespace supple::math {

/// One step of a tape. Values are numbered in order: the tape's inputs, then each instruction's result.
struct Instruction {
  Formula formula{};
  DataType type{};                 ///< Of the result.
  std::uint16_t operands[3] = {};  ///< The first `info_of(formula).arity` are used, and the others are 0.
  std::uint64_t bits = 0;          ///< For `Formula::Constant`: the element's bytes, zero-extended.

  Origin origin = nullptr;  ///< The node that a fault here is blamed on.
  /// The `NonFinite` kinds of result that the float status is to hear of. If any instruction has some, and
  /// not `only_alarms`, the tape's last input is the `FloatStatus`, and a `Settle` follows the kernel.
  std::uint8_t watch = 0;

  /// Whether the two compute the same.
  constexpr bool operator==(const Instruction& other) const {
    return formula == other.formula && type == other.type && operands[0] == other.operands[0] &&
           operands[1] == other.operands[1] && operands[2] == other.operands[2] && bits == other.bits;
  }
};

/// An elementwise expression, whose value is that of its last instruction.
struct Tape {
  Array<DataType> inputs;
  Array<Instruction> instructions;
};

/// Fusion stops at these, so that a tape's working blocks fit in the first-level cache.
inline constexpr int max_fused_inputs = 12;
inline constexpr int max_fused_instructions = 48;
/// The float status may add one more of each.
inline constexpr int max_tape_inputs = max_fused_inputs + 1;
inline constexpr int max_tape_instructions = max_fused_instructions + 1;

/// Elementwise work on a kernel's float32 results, before they leave the cache; none if the tape has no
/// instructions. Input 0 of the tape is the result, input `i` is `operands[i - 1]`, and the value is float32,
/// or what a last Cast stores it as.
struct Epilogue {
  Tape tape;
  Array<Operand> operands;
};

}  // namespace supple::math
