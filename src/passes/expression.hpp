#pragma once

#include <optional>

#include "passes/rewriter.hpp"

namespace supple::passes {

/// A tape and its inputs. In an epilogue, input 0 is null: it stands for the result so far.
struct Expression {
  ir::Tape tape;
  ir::Values inputs;

  bool operator==(const Expression&) const = default;
};

/// The work of a Map, with its scalar constants as instructions. It takes in each Map of the same shape that
/// nothing else uses, as far as the limits of a tape allow, unless `stays` says otherwise.
Expression grow_expression(ir::Value map, const Uses& uses, bool (*stays)(ir::Value) = nullptr);

/// `outer` with `inner` in the place of its input `replaced`; nothing if that is too long for a tape.
std::optional<Expression> substitute(const Expression& outer, ir::Value replaced, const Expression& inner);

/// An epilogue whose instruction number `step`, the only one to use the result, is taken as already done.
Expression without_step(const Expression& epilogue, int step);

}  // namespace supple::passes
