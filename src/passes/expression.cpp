#include "passes/expression.hpp"

#include <algorithm>
#include <cstring>

#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;
using math::Formula;
using math::Instruction;

/// Collects instructions, which get their final numbers once the number of inputs is known.
class Builder {
 public:
  using Slot = std::uint16_t;

  Slot input(Value value) {
    const auto found = std::ranges::find(made_.inputs, value);
    if (found != made_.inputs.end()) return static_cast<Slot>(found - made_.inputs.begin());
    made_.inputs.push_back(value);
    return static_cast<Slot>(made_.inputs.size() - 1);
  }

  Slot add(const Instruction& step) {
    Tape& tape = made_.tape;
    auto position = step.formula == Formula::Constant ? std::ranges::find(tape, step) : tape.end();
    if (position == tape.end()) position = tape.insert(position, step);
    return static_cast<Slot>(first_result + (position - tape.begin()));
  }

  /// Adds an expression but for its instruction `skipped`, which gives input 0, and returns its value's slot.
  /// `place` gives the slot for an input, when an instruction uses it.
  template <class Place>
  Slot append(const Expression& expression, const Place& place, int skipped = -1) {
    const std::size_t first = expression.inputs.size();
    std::array<Slot, math::max_fused_instructions> results{};
    for (int i = 0; i < std::ssize(expression.tape); ++i) {
      if (i == skipped) continue;
      Instruction step = expression.tape[i];
      for (Slot& slot : std::span(step.operands, math::info_of(step.formula).arity)) {
        slot = slot < first ? place(expression.inputs[slot]) : results[slot - first];
      }
      results[i] = add(step);
    }
    return expression.tape.empty() ? place(expression.inputs[0]) : results[expression.tape.size() - 1];
  }

  bool fits() const {
    return made_.inputs.size() <= math::max_fused_inputs && made_.tape.size() <= math::max_fused_instructions;
  }

  Expression finish() {
    for (Instruction& step : made_.tape) {
      for (Slot& slot : step.operands) {
        if (slot >= first_result) slot = static_cast<Slot>(slot - first_result + made_.inputs.size());
      }
    }
    return std::move(made_);
  }

 private:
  static constexpr Slot first_result = 1 << 15;

  Expression made_;
};

std::optional<Instruction> as_instruction(Value value) {
  const Value source = value.depends() == Depends::nothing ? viewed_constant(value) : Value();
  if (!source || !same_but_for_units(source.shape(), {})) return std::nullopt;
  Instruction step{Formula::Constant, value.type()};
  std::memcpy(&step.bits, source.as<Constant>()->weight->bytes().get(), size_of(value.type()));
  return step;
}

/// A Map's own work, with its scalar constants inlined.
Expression expression_of(Value map) {
  Expression plain{map.as<Map>()->tape, map.producer()->inputs};
  if (map.depends() == Depends::nothing) return plain;  // It may be left with no input to loop over.
  Builder builder;
  builder.append(plain, [&](Value input) {
    const auto constant = as_instruction(input);
    return constant ? builder.add(*constant) : builder.input(input);
  });
  return builder.fits() ? builder.finish() : plain;
}

}  // namespace

Expression grow_expression(Value map, const Uses& uses, bool (*stays)(Value)) {
  Expression expression = expression_of(map);
  Values used = map.producer()->inputs;  // By the Maps taken in so far, once for each use.
  const auto take_in = [&](Value input) {
    const auto* op = input.as<Map>();
    if (op == nullptr || op->tape.size() + expression.tape.size() > math::max_fused_instructions ||
        input.shape() != map.shape() || !uses.is_local(input) ||
        uses.count(input) != std::ranges::count(used, input) || (stays != nullptr && stays(input))) {
      return false;
    }
    auto larger = substitute(expression, input, expression_of(input));
    if (!larger) return false;
    expression = *std::move(larger);
    used.insert(used.end(), input.producer()->inputs.begin(), input.producer()->inputs.end());
    return true;
  };
  for (std::size_t next = 0; next < expression.inputs.size();) {
    next = take_in(expression.inputs[next]) ? 0 : next + 1;
  }
  return expression;
}

std::optional<Expression> substitute(const Expression& outer, Value replaced, const Expression& inner) {
  Builder builder;
  if (!inner.inputs.empty()) builder.input(inner.inputs[0]);
  const auto value = builder.append(inner, [&](Value input) { return builder.input(input); });
  builder.append(outer, [&](Value input) { return input == replaced ? value : builder.input(input); });
  if (!builder.fits()) return std::nullopt;
  return builder.finish();
}

Expression without_step(const Expression& epilogue, int step) {
  Builder builder;
  builder.input({});
  builder.append(
      epilogue, [&](Value input) { return builder.input(input); }, step);
  return builder.finish();
}

}  // namespace supple::passes
