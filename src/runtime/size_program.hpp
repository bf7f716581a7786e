#pragma once

#include <span>
#include <vector>

#include "math/integer.hpp"

namespace supple::runtime {

using std::int64_t;

/// An index into the results of a `SizeProgram`.
using Register = int;

/// The few integer instructions that shape rules come down to.
struct SizeProgram {
  struct Load {
    Register target = 0;
    int symbol = 0;
  };
  struct Instruction {
    math::IntegerOp op{};
    Register target = 0;
    Register a = 0;
    Register b = 0;
    Register c = 0;
  };

  std::vector<int64_t> initial;  ///< One for each register; the constants are in place.
  std::vector<Load> loads;
  std::vector<Instruction> code;

  /// Returns false if some instruction overflowed.
  bool run(std::span<const int64_t> symbols, std::vector<int64_t>& registers) const {
    registers.assign(initial.begin(), initial.end());
    for (const Load& load : loads) registers[load.target] = symbols[load.symbol];
    bool exact = true;
    for (const auto& [op, target, a, b, c] : code) {
      exact &= math::compute(op, registers[a], registers[b], registers[c], registers[target]);
    }
    return exact;
  }
};

/// One number that the host works out from the symbols.
struct SizeExpression {
  SizeProgram program;
  Register result = 0;
};

}  // namespace supple::runtime
