#include "passes/passes.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;
using math::Formula;

/// Makes the tape read its input `slot`, one of `input_count`, as a 16-bit float.
void widen_first(Tape& tape, std::size_t slot, std::size_t input_count) {
  for (math::Instruction& step : tape) {
    for (std::uint16_t& operand : std::span(step.operands, math::info_of(step.formula).arity)) {
      operand = operand == slot ? input_count : operand + (operand >= input_count ? 1 : 0);
    }
  }
  tape.insert(tape.begin(), {Formula::Cast, DataType::float32, {static_cast<std::uint16_t>(slot)}});
}

bool has_room(const Tape& tape) { return tape.size() < math::max_fused_instructions; }

/// The 16-bit floats that `value` is widened from, or null.
Value narrow_form(Value value) {
  if (!widened_half(value)) return {};
  if (!value.producer()->is_view()) return value.input(0);
  const Value source = narrow_form(value.input(0));
  return value.module().emit(value.producer()->operation, {source}, source.type(), value.shape());
}

Value read_narrow(Value value) {
  Node node = *value.producer();
  Tape* tape = tape_of(node.operation);
  if (tape == nullptr) return {};
  const std::size_t first = first_tape_input(node);
  const std::size_t own = first > 0 ? 1 : 0;  // An epilogue's first input is the kernel's result.
  for (std::size_t i = first; i < node.inputs.size() && has_room(*tape); ++i) {
    if (const Value narrow = narrow_form(node.inputs[i])) {
      node.inputs[i] = narrow;
      widen_first(*tape, own + i - first, own + node.inputs.size() - first);
    }
  }
  if (node.inputs == value.producer()->inputs) return {};
  return value.module().emit(std::move(node.operation), std::move(node.inputs), value.type(), value.shape());
}

/// For the narrowing Cast `value`.
Value write_narrow(Value value, const Uses& uses) {
  const Value wide = value.input(0);
  if (wide.type() != DataType::float32 || wide.as<Map>() == nullptr || !uses.is_private(wide)) return {};
  Node node = *wide.producer();
  Tape& tape = *tape_of(node.operation);
  if (!has_room(tape)) return {};
  math::Instruction step = value.as<Map>()->tape[0];
  step.operands[0] = static_cast<std::uint16_t>(node.inputs.size() + tape.size() - 1);
  tape.push_back(step);
  return value.module().emit(std::move(node.operation), std::move(node.inputs), value.type(), value.shape());
}

}  // namespace

Value absorb_casts(Value value, const Uses& uses) {
  const bool narrows = formula_of(value) == Formula::Cast && is_half(value.type());
  const Value written = narrows ? write_narrow(value, uses) : Value();
  return written ? written : read_narrow(value);
}

}  // namespace supple::passes
