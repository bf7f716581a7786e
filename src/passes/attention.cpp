#include <algorithm>
#include <cmath>

#include "passes/expression.hpp"
#include "passes/passes.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;
using math::Formula;

/// A value and a number that it is to be multiplied by.
struct Scaled {
  Value value;
  double scale = 1;
};

/// Takes off one multiplication or division by a number.
Scaled without_scale(Value value) {
  const auto formula = formula_of(value);
  if (formula != Formula::Mul && formula != Formula::Div) return {value};
  for (int side = formula == Formula::Mul ? 0 : 1; side < 2; ++side) {
    const auto number = scalar_value(value.input(side));
    if (number && value.input(1 - side).shape() == value.shape()) {
      return {value.input(1 - side), formula == Formula::Mul ? *number : 1 / *number};
    }
  }
  return {value};
}

/// Likewise from under some views, which are made again.
Scaled without_scale_in_views(Value value, const Uses& uses, int max_views = 6) {
  if (value.producer() == nullptr || uses.count(value) != 1) return {value};
  if (!value.producer()->is_view() || max_views == 0) return without_scale(value);
  const Scaled inner = without_scale_in_views(value.input(0), uses, max_views - 1);
  return inner.value == value.input(0) ? Scaled{value}
                                       : Scaled{with_inputs(value, {inner.value}), inner.scale};
}

/// Moving a scale far from 1 could make something overflow, or keep it from doing so.
bool is_moderate(double scale) { return std::abs(scale) > 1e-6 && std::abs(scale) < 1e6; }

Dim matrix_count(const Shape& shape) { return product(std::span(shape).first(shape.size() - 2)); }

/// Looks through a Reshape that keeps each matrix whole.
Value before_regrouping(Value value) {
  if (value.as<Reshape>() == nullptr || value.rank() < 2) return value;
  const Value x = value.input(0);
  const bool same_matrices = x.rank() >= 2 && x.size(-1) == value.size(-1) && x.size(-2) == value.size(-2);
  return same_matrices && matrix_count(x.shape()) == matrix_count(value.shape()) ? x : value;
}

/// Likewise, but null unless nothing else uses either.
Value private_source(Value value, const Uses& uses) {
  const Value source = before_regrouping(value);
  return uses.is_private(value) && uses.is_private(source) ? source : Value();
}

/// The `p` of `Where(IsNaN(p), 0, p)`, or null.
Value zeroed_where_nan(Value value, const Uses& uses) {
  if (formula_of(value) != Formula::Where) return {};
  const Value condition = value.input(0);
  const Value p = value.input(2);
  const bool matches = formula_of(condition) == Formula::IsNaN && condition.input(0) == p &&
                       scalar_value(value.input(1)) == 0 && p.shape() == value.shape();
  return matches && uses.is_private(condition) && uses.count(p) == 2 && uses.is_local(p) ? p : Value();
}

/// A constant operand is better off packed, for a plain product.
bool is_product_of_data(Value value) {
  return value.as<MatMul>() != nullptr && value.type() == DataType::float32 &&
         value.input(1).depends() == Depends::data;
}

/// The product that `value` is, but for a scale and a regrouping; or a null value.
Scaled scaled_product(Value value) {
  Scaled product = without_scale(before_regrouping(value));
  product.value = before_regrouping(product.value);
  return is_product_of_data(product.value) && is_moderate(product.scale) ? product : Scaled{};
}

/// What goes into a softmax.
struct Scores {
  Scaled product;
  Expression work{{}, {Value()}};
};

Scores find_scores(Value value, const Uses& uses) {
  Scores scores{scaled_product(value)};
  if (scores.product.value || value.as<Map>() == nullptr) return scores;
  const Expression work =
      grow_expression(value, uses, [](Value part) { return static_cast<bool>(scaled_product(part).value); });
  for (const Value input : work.inputs) {
    const Scaled product = scaled_product(input);
    if (!product.value || input.shape() != value.shape()) continue;
    if (auto tape = substitute(work, input, scores.work)) return {product, *std::move(tape)};
  }
  return scores;
}

/// Attention's `[batch, heads]` for the leading axes of `shape`.
Shape batch_and_heads(const Shape& shape) {
  if (shape.size() == 4) return {shape[0], shape[1]};
  return {matrix_count(shape), 1};
}

/// An operand of `product`, with the given batch and heads.
Value with_heads(Value operand, Value product, Shape shape) {
  Shape full = product.shape();
  std::ranges::copy(std::span(operand.shape()).last(2), full.end() - 2);
  shape.insert(shape.end(), full.end() - 2, full.end());
  return reshaped(expanded(operand, std::move(full)), std::move(shape));
}

/// Whether `value` swaps the last two axes of its input, and no others.
bool transposes_matrices(Value value) {
  const auto* op = value.as<Transpose>();
  return op != nullptr && op->order.back() == value.rank() - 2 &&
         std::is_sorted(op->order.begin(), op->order.end() - 1);
}

/// Keys may have been transposed, regrouped, and transposed back.
Value without_transpositions(Value x) {
  const Value inner = transposes_matrices(x) ? before_regrouping(x.input(0)) : x;
  return inner != x && transposes_matrices(inner) ? reshaped(inner.input(0), x.shape()) : x;
}

/// `x` with each run of equal heads as one head.
Value without_repeats(Value x) {
  const bool is_merged = x.as<Reshape>() != nullptr && x.input(0).rank() == 5;
  const Value repeated = is_merged ? x.input(0) : x;
  if (!only_broadcasts(repeated) || repeated.size(0) != x.size(0) || repeated.size(-2) != x.size(2) ||
      repeated.size(-1) != x.size(3) || (is_merged && repeated.size(1) * repeated.size(2) != x.size(1))) {
    return x;
  }
  const Value source = repeated.input(0);
  const int axis = repeated.rank() - 3;
  if (aligned_size(source, repeated.rank(), axis) != 1) return x;
  Shape shape = repeated.shape();
  shape[axis] = 1;
  return reshaped(expanded(source, shape), {x.size(0), shape[1], x.size(2), x.size(3)});
}

/// As the kernel needs it: `[batch, heads, keys, depth]`.
Value key_of(Value product, const Shape& leading) {
  const Value transposed = product.input(1);
  return with_heads(move_axis(transposed, transposed.rank() - 1, transposed.rank() - 2), product, leading);
}

}  // namespace

Value match_attention(Value value, const Uses& uses) {
  if (!is_product_of_data(value)) return {};
  Value weights = private_source(value.input(0), uses);
  if (!weights || matrix_count(weights.shape()) != matrix_count(value.shape())) return {};
  const Value zeroed = zeroed_where_nan(weights, uses);
  if (zeroed) weights = zeroed;
  if (weights.as<Softmax>() == nullptr || weights.as<Softmax>()->logarithm) return {};
  const Value input = private_source(weights.input(0), uses);
  const Scores scores = input ? find_scores(input, uses) : Scores();
  const Value first = scores.product.value;
  if (!first || !uses.is_local(first)) return {};

  // Masks fix how the matrices are grouped. Without any, the query's own grouping needs no copy.
  const Value query = first.input(0);
  const bool follows_query = scores.work.inputs.size() == 1 && input.rank() != 4 &&
                             matrix_count(query.shape()) == matrix_count(first.shape());
  const Shape leading = batch_and_heads((follows_query ? before_regrouping(query) : input).shape());

  Values inputs{with_heads(query, first, leading), key_of(first, leading),
                with_heads(value.input(1), value, leading)};
  for (const Value mask : std::span(scores.work.inputs).subspan(1)) {
    inputs.push_back(reframed(mask, input.shape(), {leading[0], leading[1], input.size(-2), input.size(-1)}));
    if (!inputs.back()) return {};
  }
  const Attention attention{static_cast<float>(scores.product.scale), static_cast<bool>(zeroed),
                            scores.work.tape};
  return reshaped(value.module().emit(attention, std::move(inputs), value.type(),
                                      {leading[0], leading[1], value.size(-2), value.size(-1)}),
                  value.shape());
}

Value simplify_attention(Value value, const Uses& uses) {
  if (value.as<Attention>() == nullptr) return {};
  Attention attention = *value.as<Attention>();
  Values inputs = value.producer()->inputs;
  for (Value& operand : std::span(inputs).first(2)) {
    const Scaled scaled = without_scale_in_views(operand, uses);
    if (!is_moderate(scaled.scale) || !is_moderate(scaled.scale * attention.scale)) continue;
    operand = scaled.value;
    attention.scale = static_cast<float>(scaled.scale * attention.scale);
  }
  const Value keys = without_repeats(without_transpositions(inputs[1]));
  const Value values = without_repeats(inputs[2]);
  if (keys.size(1) == values.size(1) && keys.size(1) != inputs[1].size(1)) {
    inputs[1] = keys;
    inputs[2] = values;
  }
  if (inputs == value.producer()->inputs) return {};
  return value.module().emit(std::move(attention), std::move(inputs), value.type(), value.shape());
}

}  // namespace supple::passes
