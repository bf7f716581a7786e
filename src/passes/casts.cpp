#include <algorithm>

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

/// An epilogue's first input is the kernel's own result.
std::size_t tape_input_count(const Node& node) {
  return node.as<Map>() != nullptr ? node.inputs.size()
                                   : 1 + node.inputs.size() - first_tape_input(node.operation);
}

bool has_room(const Tape& tape) { return tape.size() < math::max_fused_instructions; }

/// The 16-bit floats that `value` is widened from, or null.
Value narrow_form(Value value) {
  if (!widened_half(value)) return {};
  if (!value.producer()->is_view()) return value.input(0);
  const Value source = narrow_form(value.input(0));
  return value.module().emit(value.producer()->operation, {source}, source.type(), value.shape());
}

/// A new node like `node`, with a result like `value`.
Value emit(Node node, Value value) {
  return value.module().emit(std::move(node.operation), std::move(node.inputs), value.type(), value.shape());
}

Value read_narrow(Value value) {
  const Node& old = *value.producer();
  const auto is_widened = [](Value input) { return bool{widened_half(input)}; };
  if (!old.takes_halves() || std::ranges::none_of(old.inputs, is_widened)) return {};
  Node node = old;
  Tape* tape = tape_of(node.operation);
  const std::size_t first = tape != nullptr ? first_tape_input(node.operation) : node.inputs.size();
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!is_widened(node.inputs[i]) || is_factor(node, i) || (i >= first && !has_room(*tape))) continue;
    node.inputs[i] = narrow_form(node.inputs[i]);
    if (i >= first)
      widen_first(*tape, tape_input_count(node) - (node.inputs.size() - i), tape_input_count(node));
  }
  return node.inputs != old.inputs ? emit(std::move(node), value) : Value();
}

/// For the narrowing Cast `value`.
Value write_narrow(Value value, const Uses& uses) {
  const Value wide = value.input(0);
  if (wide.type() != DataType::float32 || !uses.is_private(wide) || wide.producer() == nullptr ||
      !wide.producer()->takes_halves()) {
    return {};
  }
  Node node = *wide.producer();
  if (Tape* tape = node.as<Attention>() == nullptr ? tape_of(node.operation) : nullptr) {
    if (!has_room(*tape)) return {};
    math::Instruction step = value.as<Map>()->tape[0];
    step.operands[0] = static_cast<std::uint16_t>(tape_input_count(node) + tape->size() - 1);
    tape->push_back(step);
  }
  return emit(std::move(node), value);
}

}  // namespace

Value absorb_casts(Value value, const Uses& uses) {
  const bool narrows = formula_of(value) == Formula::Cast && is_half(value.type());
  const Value written = narrows ? write_narrow(value, uses) : Value();
  return written ? written : read_narrow(value);
}

}  // namespace supple::passes
