#include <algorithm>

#include "passes/expression.hpp"
#include "passes/passes.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;

constexpr int bias_input = 2;

bool holds_floats(Value value) { return math::compute_type(value.type()) == DataType::float32; }

bool takes_epilogue(Value value) {
  if (value.as<QuantizedProduct>() != nullptr) return bool{value.input(QuantizedProduct::scales_input)};
  return holds_floats(value) && (value.as<MatMul>() != nullptr || value.as<Conv>() != nullptr);
}

/// Whether the epilogue of `heavy` may end in `result`.
bool can_store(Value heavy, Value result) {
  return holds_floats(result) || (result.type() == DataType::uint8 && is_integer_product(heavy));
}

/// Whether `map` ends a chain that turns the sums of an integer product into bytes again.
bool requantizes(Value map) {
  return map.type() == DataType::uint8 && std::ranges::any_of(map.producer()->inputs, is_integer_product);
}

Expression epilogue_of(Value heavy) {
  const Node& node = *heavy.producer();
  Expression epilogue{*tape_of(node.operation), {Value()}};
  std::ranges::copy(std::span(node.inputs).subspan(first_tape_input(node.operation)),
                    std::back_inserter(epilogue.inputs));
  return epilogue;
}

Value with_epilogue(Value heavy, Value bias, const Expression& epilogue) {
  Operation operation = heavy.producer()->operation;
  *tape_of(operation) = epilogue.tape;
  Values inputs = heavy.producer()->inputs;
  inputs.resize(first_tape_input(operation));
  inputs[bias_input] = bias;
  inputs.insert(inputs.end(), epilogue.inputs.begin() + 1, epilogue.inputs.end());
  const DataType type = epilogue.tape.empty() ? DataType::float32 : epilogue.tape.back().type;
  return heavy.module().emit(std::move(operation), std::move(inputs), type, heavy.shape());
}

/// All but a MatMul count their positions along one axis, so an operand must vary along all of them or none.
bool suits_epilogue(Value operand, Value heavy) {
  const int axis = channel_axis(heavy);
  Shape positions = heavy.shape();
  positions[axis] = aligned_size(operand, heavy.rank(), axis);
  return heavy.as<MatMul>() != nullptr || same_but_for_units(operand.shape(), {}) ||
         runs_along(operand, heavy.shape(), axis) || same_but_for_units(operand.shape(), positions);
}

bool is_fusable(Value value, const Uses& uses) {
  return (value.as<Map>() != nullptr || takes_epilogue(value)) && uses.is_private(value);
}

bool reorders(Value value) { return value.as<Reshape>() != nullptr || value.as<Transpose>() != nullptr; }

/// Whether only views that nothing else uses lie between `value` and something fusable.
bool leads_to_fusable(Value value, const Uses& uses) {
  constexpr int max_views = 4;
  for (int i = 0; i < max_views && reorders(value) && uses.is_private(value); ++i) value = value.input(0);
  return is_fusable(value, uses);
}

/// For an `operand` that broadcasts to `view`: what meets the same elements of the view's input, or null.
Value unviewed(Value operand, Value view) {
  const auto* op = view.as<Transpose>();
  const Value aligned = reframed(operand, view.shape(), op != nullptr ? view.shape() : view.input(0).shape());
  if (op == nullptr || !aligned) return aligned;
  Axes inverse(view.rank());
  for (int axis = 0; axis < view.rank(); ++axis) inverse[op->order[axis]] = axis;
  return transpose(aligned, std::move(inverse));
}

/// Does `work` on `inputs` above the views that make input number `lead`, or gives null.
Value map_above_views(const Map& work, DataType type, Values inputs, std::size_t lead) {
  const Value view = inputs[lead];
  if (!reorders(view)) return view.module().emit(work, std::move(inputs), type, view.shape());
  for (Value& input : inputs) {
    input = input == view ? view.input(0) : unviewed(input, view);
    if (!input) return {};
  }
  const Value result = map_above_views(work, type, std::move(inputs), lead);
  return result ? view.module().emit(view.producer()->operation, {result}, type, view.shape()) : Value();
}

}  // namespace

Value fuse_maps(Value value, const Uses& uses) {
  if (value.as<Map>() == nullptr) return {};
  Expression fused = grow_expression(value, uses, requantizes);
  const Values& before = value.producer()->inputs;
  if (std::ranges::is_permutation(fused.inputs, before)) return {};
  return value.module().emit(Map{std::move(fused.tape)}, std::move(fused.inputs), value.type(),
                             value.shape());
}

Value fuse_epilogue(Value value, const Uses& uses) {
  if (value.as<Map>() == nullptr) return {};
  const Values& inputs = value.producer()->inputs;
  for (const Value heavy : inputs) {
    if (!takes_epilogue(heavy) || !uses.is_private(heavy) || heavy.shape() != value.shape()) continue;
    const auto suits = [&](Value input) { return suits_epilogue(input, heavy); };
    if (!can_store(heavy, value) || !std::ranges::all_of(inputs, suits)) continue;
    if (const auto epilogue = substitute({value.as<Map>()->tape, inputs}, heavy, epilogue_of(heavy))) {
      return with_epilogue(heavy, heavy.input(bias_input), *epilogue);
    }
  }
  return {};
}

Value extract_bias(Value value, const Uses&) {
  if (!takes_epilogue(value) || value.input(bias_input)) return {};
  const Expression epilogue = epilogue_of(value);
  const auto uses_result = [](const math::Instruction& step) {
    return std::count(step.operands, step.operands + math::info_of(step.formula).arity, 0) > 0;
  };
  if (std::ranges::count_if(epilogue.tape, uses_result) != 1) return {};
  const auto step = std::ranges::find_if(epilogue.tape, uses_result);
  const std::size_t other = std::max(step->operands[0], step->operands[1]);
  if (step->formula != math::Formula::Add || other == 0 || other >= epilogue.inputs.size()) return {};
  const Value bias = epilogue.inputs[other];
  const int axis = channel_axis(value);
  if (!runs_along(bias, value.shape(), axis)) return {};
  return with_epilogue(value, reshaped(bias, {value.size(axis)}),
                       without_step(epilogue, static_cast<int>(step - epilogue.tape.begin())));
}

Value absorb_bias(Value value, const Uses& uses) {
  const Value fused = formula_of(value) == math::Formula::Add ? fuse_epilogue(value, uses) : Value();
  return fused ? extract_bias(fused, uses) : Value();
}

Value sink_views(Value value, const Uses& uses) {
  if (value.as<Map>() == nullptr) return {};
  const Values& inputs = value.producer()->inputs;
  // It stays beside anything that it could not be fused with, or else it would move to and fro.
  const auto is_beside = [&](Value input) {
    return input.shape() == value.shape() && is_fusable(input, uses);
  };
  if (std::ranges::any_of(inputs, is_beside)) return {};

  for (std::size_t lead = 0; lead < inputs.size(); ++lead) {
    const Value view = inputs[lead];
    if (!same_but_for_units(view.shape(), value.shape()) || !leads_to_fusable(view, uses)) continue;
    Values aligned = inputs;
    if (view.shape() != value.shape()) {
      for (Value& input : aligned) input = reframed(input, value.shape(), view.shape());
    }
    if (const Value result = map_above_views(*value.as<Map>(), value.type(), std::move(aligned), lead)) {
      return reshaped(result, value.shape());
    }
  }
  return {};
}

}  // namespace supple::passes
