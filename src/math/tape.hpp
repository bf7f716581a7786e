#pragma once

#include "math/arguments.hpp"
#include "math/formulas.hpp"

namespace supple::math {

/// One step of a tape. Values are numbered in order: the tape's inputs, then each instruction's result.
struct Instruction {
  Formula formula{};
  DataType type{};                 ///< Of the result.
  std::uint16_t operands[3] = {};  ///< The first `info_of(formula).arity` are used, and the others are 0.
  std::uint64_t bits = 0;          ///< For `Formula::Constant`: the element's bytes, zero-extended.

  bool operator==(const Instruction&) const = default;
};

/// An elementwise expression, whose value is that of its last instruction.
struct Tape {
  Array<DataType> inputs;
  Array<Instruction> instructions;
};

/// Fusion stops at these, so that a tape's working blocks fit in the first-level cache.
inline constexpr int max_tape_inputs = 12;
inline constexpr int max_tape_instructions = 48;

/// Elementwise work on a kernel's float32 results, before they leave the cache; none if the tape has no
/// instructions. Input 0 of the tape is the result, input `i` is `operands[i - 1]`, and the value is float32.
struct Epilogue {
  Tape tape;
  Array<Operand> operands;
};

}  // namespace supple::math
