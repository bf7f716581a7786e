// Differentiation in reverse, over the core operations that a graph expands into.

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "ops/windows.hpp"

namespace supple::ops {
namespace {

using namespace ir;

Value indicator(Value condition, Value like) { return cast(condition, like.type()); }

/// The derivative of `y`, the result of `formula`, by its operand number `index`. Null for 0.
Value slope(Formula formula, const Values& operands, Value y, std::size_t index) {
  using enum Formula;
  const Value x = operands[0];
  const Value other = operands.back();
  const Value one = scalar(y.module(), y.type(), 1);
  const auto root = [](Value z) { return apply(Sqrt, z); };
  switch (formula) {
    case Sign:
    case Ceil:
    case Floor:
    case Round: return {};
    case Cast:
    case Add: return one;
    case Sub: return index == 0 ? one : -one;
    case Neg: return -one;
    case Mul: return operands[1 - index];
    case Div: return index == 0 ? 1 / other : -y / other;
    case Reciprocal: return -y * y;
    case Pow: return index == 0 ? other * ir::apply(Pow, x, other - 1) : y * apply(Log, x);
    case Sqrt: return 0.5 / y;
    case Exp: return y;
    case Log: return 1 / x;
    case Erf: return apply(Exp, -x * x) * (2 * std::numbers::inv_sqrtpi);
    case Sin: return apply(Cos, x);
    case Cos: return -apply(Sin, x);
    case Tanh: return 1 - y * y;
    case Atan: return 1 / (1 + x * x);
    case Asin: return 1 / root(1 - x * x);
    case Acos: return -1 / root(1 - x * x);
    case Sigmoid: return y * (1 - y);
    case Softplus: return apply(Sigmoid, x);
    case Silu: return y + apply(Sigmoid, x) * (1 - y);
    case Gelu:
      return (apply(Erf, x / std::numbers::sqrt2) + 1) / 2 +
             x * apply(Exp, x * x / -2) / std::sqrt(2 * std::numbers::pi);
    case Abs: return apply(Sign, x);
    case Relu: return indicator(is_less(0, x), y);
    case LeakyRelu: return index == 0 ? where(is_less(x, 0), other, 1) : ir::apply(Min, x, 0);
    case Max:
    case Min: return index == 0 ? indicator(is_equal(x, y), y) : 1 - indicator(is_equal(x, y), y);
    case Clip:
      return indicator(
          index == 0 ? is_equal(x, y) : is_equal(operands[index], y) & apply(Not, is_equal(x, y)), y);
    default: fail<UnsupportedError>("the derivative of {}", math::info_of(formula).name);
  }
}

/// Undoes the broadcasting of a tensor of `shape`.
Value summed_to(Value gradient, const Shape& shape) {
  const int added = gradient.rank() - static_cast<int>(shape.size());
  Axes axes = axis_range(0, added);
  for (int axis = added; axis < gradient.rank(); ++axis) {
    const Dim size = shape[axis - added];
    if (size == 1 || gradient.module().specialize(not_equal(size, gradient.size(axis))) != 0)
      axes.push_back(axis);
  }
  return reshape(reduce(gradient, Reducer::sum, axes), shape);
}

Values pull_back(Value y, Value gradient, const Values& xs);

Value spelt_blend(const Blend& op, Value x, Value indices, Value weights, const Shape& shape) {
  const Dim groups = indices.size(0);
  const Dim outer = product(sizes(x, groups == 1 ? 0 : 1, op.axis));
  const Dim inner = product(sizes(x, op.axis + 1));
  const Shape spread{groups, 1, indices.size(1), indices.size(2), 1};
  indices = reshape(indices, spread);
  const Value samples =
      gather(reshape(x, {groups, outer, x.size(op.axis), inner}), {0, 1, Gather::indexed, 4}, {indices},
             {groups, outer, spread[2], spread[3], inner});
  return reshape(reduce(where(is_less(indices, 0), 0, samples * reshape(weights, spread)), Reducer::sum, {2}),
                 shape);
}

/// In float64, the heavy operations are spelt with simpler ones. Null for any other.
Value spelt_out(const Node& node, const Values& inputs) {
  if (const auto* op = node.as<ir::Softmax>()) return softmax(inputs[0], op->logarithm);
  if (const auto* op = node.as<Normalize>()) return normalize(inputs[0], *op, inputs[1], inputs[2]);
  if (const auto* op = node.as<Conv>())
    return convolve(inputs[0], inputs[1], inputs[2], op->groups, op->windows);
  if (const auto* op = node.as<Blend>())
    return spelt_blend(*op, inputs[0], node.inputs[1], inputs[2], node.outputs[0].shape());
  const auto* op = node.as<Pool>();
  if (op == nullptr) return {};
  const Value x = inputs[0];
  const Value y = node.outputs[0];
  const auto combined = [&](Value terms, Reducer reducer, double padding) {
    Value result = reduce(patches(terms, covering(x, op->windows), padding), reducer, {x.rank()});
    for (int axis = 2; axis < x.rank(); ++axis) result = slice(result, axis, 0, y.size(axis));
    return squeeze(result, x.rank());
  };
  if (op->pooling == math::Pooling::max) return combined(x, Reducer::max, -infinity);
  // The same pool over ones tells what each window divides by.
  const Value ones = filled(x.module(), y.type(), 1, x.shape());
  const Value shares = cast(x.module().emit(*op, {ones}, y.type(), y.shape()), x.type());
  return combined(x, Reducer::sum, 0) * shares /
         ir::apply(Formula::Max, combined(cast(ones, x.type()), Reducer::sum, 0), 1);
}

/// What input number `index` gets of `g`, the gradient of the node's output. It may be broadcast, or null for
/// 0.
Value share_of(const Node& node, std::size_t index, Value g) {
  Module& module = g.module();
  const Value x = node.inputs[index];
  const Value y = node.outputs[0];
  const Value zeros = filled(module, g.type(), 0, x.shape());
  if (const auto* op = node.as<Map>()) {
    const Formula formula = op->tape[0].formula;
    if (formula == Formula::Where)
      return index == 1 ? where(node.inputs[0], g, 0) : where(node.inputs[0], 0, g);
    const Value factor = slope(formula, node.inputs, y, index);
    return factor ? g * factor : Value();
  }
  if (node.as<Expand>() != nullptr) return g;
  if (node.as<Reshape>() != nullptr) return reshape(g, x.shape());
  if (const auto* op = node.as<Transpose>()) {
    Axes back(op->order.size());
    for (int axis = 0; axis < x.rank(); ++axis) back[op->order[axis]] = axis;
    return transpose(g, back);
  }
  if (const auto* op = node.as<Slice>()) {
    Axes sources = axis_range(0, x.rank());
    sources[op->axis] = Gather::indexed;
    const Value steps = positions(module, y.size(op->axis), op->axis, x.rank());
    return scatter(zeros, g, {steps * number(module, op->step) + number(module, op->start)}, {sources});
  }
  if (const auto* op = node.as<Concat>()) {
    Dim start = 0;
    for (const Value part : std::span(node.inputs).first(index)) start = start + part.size(op->axis);
    return slice(g, op->axis, start, x.size(op->axis));
  }
  if (const auto* op = node.as<Gather>()) {
    return scatter(zeros, g, {node.inputs.begin() + 1, node.inputs.end()}, {op->sources, Reducer::sum});
  }
  if (node.as<MatMul>() != nullptr) {
    return index == 0 ? matmul(g, transpose_matrices(node.inputs[1]))
                      : matmul(transpose_matrices(node.inputs[0]), g);
  }
  if (const auto* op = node.as<Reduce>(); op != nullptr && op->reducer != Reducer::product) {
    if (op->reducer == Reducer::sum) return expand(g, x.shape());
    const Value wins = indicator(is_equal(x, y), g);
    return wins * g / reduce(wins, Reducer::sum, op->axes);
  }
  if (const auto* op = node.as<Accumulate>(); op != nullptr && op->reducer == Reducer::sum) {
    return accumulate(g, {Reducer::sum, op->axis, op->exclusive, !op->reverse});
  }
  Values wide;
  for (const Value input : node.inputs) wide.push_back(input ? cast(input, DataType::float64) : input);
  const Value spelt = spelt_out(node, wide);
  require<UnsupportedError>(static_cast<bool>(spelt), "the derivative of {}", node.name());
  return pull_back(spelt, cast(g, spelt.type()), {wide[index]})[0];
}

/// By number, and so in the order of their making: the floats through which `y` depends on `xs`.
std::map<int, Value> values_between(const Values& xs, Value y) {
  const int oldest = std::ranges::min(xs, {}, &Value::id).id();
  std::map<int, Value> reached;
  for (Values next{y}; !next.empty();) {
    const Value value = next.back();
    next.pop_back();
    if (!value || value.id() < oldest || !is_float(value.type()) ||
        !reached.emplace(value.id(), value).second)
      continue;
    require<UnsupportedError>(value.producer()->graphs.empty(), "the derivative of {}",
                              value.producer()->name());
    next.insert(next.end(), value.producer()->inputs.begin(), value.producer()->inputs.end());
  }
  std::map<int, Value> between;
  const auto is_between = [&](Value value) { return value && between.contains(value.id()); };
  for (const Value x : xs) between.emplace(x.id(), x);
  for (const auto& [id, value] : reached) {
    if (std::ranges::any_of(value.producer()->inputs, is_between)) between.emplace(id, value);
  }
  return between;
}

/// The gradients of `xs`, given that of `y`. None of them is made from another.
Values pull_back(Value y, Value gradient, const Values& xs) {
  const std::map<int, Value> between = values_between(xs, y);
  std::map<int, Value> gradients{{y.id(), gradient}};
  for (auto entry = between.rbegin(); entry != between.rend(); ++entry) {
    const Node& node = *entry->second.producer();
    const Value g = gradients[entry->first];
    for (std::size_t index = 0; g && index < node.inputs.size(); ++index) {
      const Value x = node.inputs[index];
      const Value share = x && between.contains(x.id()) ? share_of(node, index, g) : Value();
      if (!share) continue;
      const Value own = cast(summed_to(share, x.shape()), x.type());
      Value& sum = gradients[x.id()];
      sum = sum ? sum + own : own;
    }
  }
  Values results;
  for (const Value x : xs) {
    results.push_back(gradients[x.id()] ? gradients[x.id()] : filled(x.module(), x.type(), 0, x.shape()));
  }
  return results;
}

/// The importer adds the attribute `function`: the graph from `xs` and `zs` to `y`.
Expansion gradient_operator(Attributes& attributes) {
  attributes.ignore("y");
  attributes.ignore("zs");
  const auto count = std::ssize(attributes.get<std::vector<std::string>>("xs"));
  const Body* function = attributes.get<const Body*>("function");
  require<ModelError>(count > 0 && std::ssize(function->declared_inputs) == attributes.input_count(),
                      "it has {} inputs, but needs one for each of xs and zs", attributes.input_count());
  return [=](const Call& call) {
    // Each gets a value of its own, since one tensor may be given for two variables.
    Values inputs = call.inputs;
    for (Value& x : std::span(inputs).first(count)) {
      require<ModelError>(is_float(x.type()), "xs must be floats, not {}", x.type());
      x = call.module.emit(Reshape{}, {x}, x.type(), x.shape());
    }
    const Value y = call.expand(*function, inputs)[0];
    require<UnsupportedError>(!y.opaque(), "the derivative of a value whose rank only a run can tell");
    require<ModelError>(is_float(y.type()), "y must hold floats, not {}", y.type());
    return pull_back(y, filled(call.module, y.type(), 1, y.shape()),
                     {inputs.begin(), inputs.begin() + count});
  };
}

}  // namespace

void add_gradient(Registry& ops) {
  ops.add("ai.onnx.preview.training::Gradient", {.optional = Signature::many, .outputs = Signature::many},
          gradient_operator);
}

}  // namespace supple::ops
