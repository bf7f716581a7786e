#include <algorithm>
#include <cmath>
#include <numbers>

#include "passes/arithmetic.hpp"
#include "passes/passes.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using ir::Value;
using math::Formula;

/// The activation of `x` that `result` is, given the one function in it that is not arithmetic.
std::optional<Formula> activation(Placed result, Placed gate, Placed x) {
  const auto is = [&](Placed placed, const Sum& pattern) { return means(placed, pattern, x); };
  const Placed argument = gate.operand(0);
  switch (*formula_of(gate.value)) {
    case Formula::Erf:
      if (is(argument, x / std::numbers::sqrt2) && is(result, x * (1 + gate) / 2)) return Formula::Gelu;
      break;
    case Formula::Tanh:
      if (is(result, x * (1 + gate) / 2) &&
          is(argument, std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) {
        return Formula::GeluTanh;
      }
      break;
    case Formula::Sigmoid:
      if (argument == x && is(result, x * gate)) return Formula::Silu;
      break;
    default:
      if (!is(argument, -x)) break;
      for (const Placed divisor : result.parts()) {
        if (!is(divisor, 1 + gate)) continue;
        if (is(result, 1 / divisor)) return Formula::Sigmoid;
        if (is(result, x / divisor)) return Formula::Silu;
      }
  }
  return std::nullopt;
}

bool is_gate(Value value) {
  const auto formula = formula_of(value);
  return formula == Formula::Erf || formula == Formula::Tanh || formula == Formula::Sigmoid ||
         formula == Formula::Exp;
}

}  // namespace

Value match_activation(Value value, const Uses&) {
  if (!is_arithmetic(value)) return {};
  const Placed result = Placed::across(value, value);
  const std::vector<Placed> parts = result.parts();
  for (const Placed gate : parts) {
    if (!is_gate(gate.value)) continue;
    for (const Placed x : gate.operand(0).parts()) {
      // Only a Sigmoid has its argument nowhere but under the gate.
      const bool may_be_argument = formula_of(gate.value) == Formula::Exp || std::ranges::contains(parts, x);
      if (x.axes != result.axes || !may_be_argument) continue;
      if (const auto formula = activation(result, gate, x))
        return ir::apply(*formula, {x.broadcasting_to(value)});
    }
  }
  return {};
}

}  // namespace supple::passes
