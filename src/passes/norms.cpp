// Work along rows, which are the result's last axes.

#include <algorithm>
#include <bit>

#include "passes/arithmetic.hpp"
#include "passes/passes.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using ir::Dim;
using ir::Shape;
using ir::Value;
using math::Formula;
using math::Reducer;

/// What `statistic` reduces, if that is each row of something with the result's sizes.
Placed reduced_by(Placed statistic, Reducer reducer, Value result) {
  const auto* op = statistic.value.as<ir::Reduce>();
  if (op == nullptr || op->reducer != reducer) return {};
  const Value input = statistic.value.input(0);
  const Placed rows = Placed::across(result, input);
  const std::uint32_t reduced = rows.axes & ~statistic.axes;
  const bool keeps_leading_axes = reduced != 0 && statistic.axes < (reduced & -reduced);
  const auto first = std::ranges::mismatch(input.shape(), statistic.value.shape()).in2;
  const bool drops_trailing_axes =
      std::all_of(first, statistic.value.shape().end(), [](Dim s) { return s == 1; });
  return keeps_leading_axes && drops_trailing_axes && same_but_for_units(input.shape(), result.shape())
             ? rows
             : Placed();
}

/// The result's shape with each row as one axis.
Shape shape_of_rows(Value result, Placed statistic) {
  const int first = std::countr_zero(Placed::across(result, result).axes & ~statistic.axes);
  Shape shape(result.shape().begin(), result.shape().begin() + first);
  shape.push_back(ir::product(std::span(result.shape()).subspan(first)));
  return shape;
}

Value along_rows(ir::Operation operation, Placed x, Value result, Placed statistic) {
  const Shape shape = shape_of_rows(result, statistic);
  ir::Values inputs{reshaped(x.value, shape)};
  if (std::holds_alternative<ir::Normalize>(operation)) inputs.resize(3);
  return reshaped(result.module().emit(std::move(operation), std::move(inputs), result.type(), shape),
                  result.shape());
}

/// `Max(x, 0)` keeps a variance from rounding to below zero.
Placed without_floor(Placed placed) {
  const auto formula = formula_of(placed.value);
  if (formula == Formula::Relu) return placed.operand(0);
  for (const int side : {0, 1}) {
    if (formula == Formula::Max && ir::scalar_value(placed.value.input(side)) == 0) {
      return placed.operand(1 - side);
    }
  }
  return placed;
}

/// One over the root that `placed` is, or `placed` itself if it is one over a root.
std::optional<Sum> inverse_root(Placed placed) {
  const auto formula = formula_of(placed.value);
  const auto power = formula == Formula::Pow ? ir::scalar_value(placed.value.input(1)) : std::nullopt;
  if (formula == Formula::Sqrt || power == 0.5) return 1 / placed;
  if (power == -0.5) return placed;
  return std::nullopt;
}

/// Matches a result against the norms that divide by one root.
class NormMatcher {
 public:
  NormMatcher(Value result, Placed root, Sum inverse)
      : result_(result), root_(root), inverse_(std::move(inverse)), variance_(Sum::of(root.operand(0))) {
    epsilon_ = static_cast<float>(variance_.take_constant());
    if (const auto floored = variance_.variables(); floored.size() == 1 && is(variance_, floored[0])) {
      variance_ = Sum::of(without_floor(floored[0]));
    }
  }

  Value match() {
    const std::vector<Placed> statistics = variance_.variables();
    for (const Placed squares : statistics) {
      const Placed square = reduced_by(squares, Reducer::sum, result_);
      if (!square || formula_of(square.value) != Formula::Mul || square.operand(0) != square.operand(1))
        continue;
      const auto n = length_of_rows(squares, statistics);
      if (!n) continue;
      const Placed base = square.operand(0);
      const auto rows_of = [&](Placed sum) {
        return sum.axes == squares.axes ? reduced_by(sum, Reducer::sum, result_) : Placed();
      };

      if (is(variance_, squares / *n)) {
        for (const Placed sum : base.parts()) {
          const Placed x = rows_of(sum);
          if (!x || !means(base, x - sum / *n, x)) continue;
          if (const Value norm = finish(x, x - sum / *n, true)) return norm;
        }
        return finish(base, base, false);
      }
      for (const Placed sum : statistics) {
        const Sum mean = sum / *n;
        if (rows_of(sum) == base && is(variance_, squares / *n - mean * mean)) {
          return finish(base, base - mean, true);
        }
      }
    }
    return {};
  }

 private:
  static bool is(const Sum& sum, const Sum& pattern) { return sum.matches(pattern, DataType::float32); }

  /// A number, or else the one of `candidates` that holds it.
  std::optional<Sum> length_of_rows(Placed statistic, const std::vector<Placed>& candidates) const {
    const Dim length = shape_of_rows(result_, statistic).back();
    if (length.is_constant()) return static_cast<double>(*length.constant());
    for (const Placed candidate : candidates) {
      if (formula_of(candidate.value) != Formula::Cast) continue;
      const auto* literal = candidate.value.input(0).as<ir::Literal>();
      if (literal != nullptr && literal->elements == std::vector{length}) return candidate;
    }
    return std::nullopt;
  }

  /// Some exporters mix the scale and the bias in, so that the plain norm is never made.
  Value finish(Placed x, const Sum& deviation, bool center) const {
    const Sum whole = Sum::of(Placed::across(result_, result_), x);
    const Sum plain = deviation * inverse_;
    const std::vector<Placed> known = plain.variables();
    std::vector<Placed> others = whole.variables();
    std::erase_if(others, [&](Placed other) { return std::ranges::contains(known, other); });
    if (others.size() > 2) return {};
    others.resize(2);
    for (const int first : {0, 1}) {
      const Placed scale = others[first];
      const Placed bias = others[1 - first];
      const Sum scaled = scale ? plain * scale : plain;
      if (!is(whole, bias ? scaled + bias : scaled)) continue;
      // `x * scale - mean * scale` is NaN for an infinite scale, where `(x - mean) * scale` may not be.
      if (center && scale && !is_finite_constant(scale.value)) continue;
      Value y = along_rows(ir::Normalize{center, epsilon_}, x, result_, root_);
      if (scale) y = ir::apply(Formula::Mul, y, scale.broadcasting_to(result_));
      return bias ? ir::apply(Formula::Add, y, bias.broadcasting_to(result_)) : y;
    }
    return {};
  }

  Value result_;
  Placed root_;
  Sum inverse_;
  Sum variance_;
  float epsilon_ = 0;
};

/// The `x` of `shifted = x - max(x)`. Without that shift the powers could overflow, which Softmax's do not.
Placed unshifted(Placed shifted, Placed total, Value result) {
  for (const Placed greatest : shifted.parts()) {
    const Placed x = greatest.axes == total.axes ? reduced_by(greatest, Reducer::max, result) : Placed();
    if (x && means(shifted, x - greatest, x)) return x;
  }
  return {};
}

/// Whether lowering is likely to lay `x` out as a convolution does, with axis 1 innermost.
bool lies_channels_last(Value x) {
  constexpr int max_steps = 32;
  for (int step = 0; step < max_steps && x.rank() >= 3 && x.producer() != nullptr; ++step) {
    if (const auto* op = x.as<ir::Transpose>()) return op->order[1] == x.rank() - 1;
    if (x.as<ir::Conv>() != nullptr) return true;
    const ir::Values& inputs = x.producer()->inputs;
    const auto source = std::ranges::find_if(inputs, [&](Value input) {
      return input && input.rank() >= 3 && input.size(1) == x.size(1) && input.size(2) != 1;
    });
    if (source == inputs.end() || (x.as<ir::Map>() == nullptr && !moves_elements(*x.producer())))
      return false;
    x = *source;
  }
  return false;
}

}  // namespace

Value match_norm(Value value, const Uses&) {
  if (value.type() != DataType::float32 || !is_arithmetic(value)) return {};
  const Placed result = Placed::across(value, value);
  for (const Placed root : result.parts()) {
    auto inverse = root.axes != result.axes ? inverse_root(root) : std::nullopt;
    if (const Value norm = inverse ? NormMatcher(value, root, *std::move(inverse)).match() : Value())
      return norm;
  }
  return {};
}

Value absorb_norm_factor(Value value, const Uses& uses) {
  const auto formula = formula_of(value);
  if (formula != Formula::Mul && formula != Formula::Add) return {};
  const int slot = formula == Formula::Mul ? 1 : 2;
  for (const int side : {0, 1}) {
    const Value norm = value.input(side);
    const Value factor = value.input(1 - side);
    if (norm.as<ir::Normalize>() == nullptr || norm.input(slot) || norm.input(2) || !uses.is_private(norm) ||
        norm.shape() != value.shape() || !runs_along(factor, value.shape(), value.rank() - 1)) {
      continue;
    }
    ir::Values inputs = norm.producer()->inputs;
    inputs[slot] = reshaped(factor, {value.size(-1)});
    return with_inputs(norm, std::move(inputs));
  }
  return {};
}

Value normalize_across_channels(Value value, const Uses&) {
  constexpr int64_t fewest_channels = 16;
  const auto* op = value.as<ir::Normalize>();
  if (op == nullptr || value.rank() != 3 || value.input(1) || value.input(2) ||
      value.input(0).type() != DataType::float32 || value.size(1).range().low < fewest_channels ||
      !lies_channels_last(value.input(0))) {
    return {};
  }
  const Value x = value.input(0);
  const Value mean = op->center ? ir::mean(x, {2}) : Value();
  // Made once for each of its two users, which then take it in, so that it is never stored.
  const auto centered = [&] { return mean ? x - mean : x; };
  const Value deviation = centered();
  const Value spread = ir::apply(Formula::Sqrt, {ir::mean(deviation * deviation, {2}) + op->epsilon});
  return centered() * ir::apply(Formula::Reciprocal, {spread});
}

Value match_softmax(Value value, const Uses&) {
  if (value.type() != DataType::float32 || !is_arithmetic(value)) return {};
  const Placed result = Placed::across(value, value);
  for (const Placed part : result.parts()) {
    const bool logarithm = formula_of(part.value) == Formula::Log;
    const Placed total = logarithm ? part.operand(0) : part;
    const Placed powers = reduced_by(total, Reducer::sum, value);
    if (!powers || formula_of(powers.value) != Formula::Exp) continue;
    const Placed shifted = powers.operand(0);
    const Placed x = unshifted(shifted, total, value);
    if (x && means(result, logarithm ? shifted - part : powers / total, shifted)) {
      return along_rows(ir::Softmax{logarithm}, x, value, total);
    }
  }
  return {};
}

}  // namespace supple::passes
