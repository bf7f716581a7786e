#include "ops/ml/scores.hpp"

#include <cmath>
#include <numbers>

namespace supple::ops::ml {

using namespace ir;

namespace {

/// The normal distribution's quantile: Winitzki's estimate, which is good to 0.2%, and Newton's steps.
Value probit(Value chance) {
  using std::numbers::pi;
  using std::numbers::sqrt2;
  constexpr double a = 0.147;
  const Value p = cast(chance, DataType::float64);
  const Value logarithm = apply(Formula::Log, p * (1 - p) * 4);
  const Value middle = logarithm / 2 + 2 / (pi * a);
  const Value square = apply(Formula::Sqrt, middle * middle - logarithm / a) - middle;
  const Value estimate = apply(Formula::Sign, p - 0.5) * apply(Formula::Sqrt, apply(Formula::Relu, square));
  Value x = estimate;
  for (int step = 0; step < 3; ++step) {
    x = x - (apply(Formula::Erf, x) - (p * 2 - 1)) * apply(Formula::Exp, x * x) * (std::sqrt(pi) / 2);
  }
  // Further out, erf is too near 1 to correct anything.
  return where(is_less(apply(Formula::Abs, estimate), 5.2), x, estimate) * sqrt2;
}

/// A softmax in which zeros stay zeros.
Value softmax_zero(Value scores) {
  const Value is_zero = is_at_most(apply(Formula::Abs, scores), 1e-7);
  const Value lowest = scalar(scores.module(), scores.type(), std::numeric_limits<float>::lowest());
  return where(is_zero, 0, softmax(where(is_zero, lowest, scores)));
}

}  // namespace

Transform read_transform(Attributes& attributes) {
  return static_cast<Transform>(
      attributes.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

Value transformed(Value scores, Transform transform, DataType type) {
  scores = cast(scores, math::compute_type(type));
  switch (transform) {
    case Transform::none: break;
    case Transform::softmax: scores = softmax(scores); break;
    case Transform::logistic: scores = apply(Formula::Sigmoid, scores); break;
    case Transform::softmax_zero: scores = softmax_zero(scores); break;
    case Transform::probit: scores = probit(scores); break;
  }
  return cast(scores, type);
}

Tensor read_labels(Attributes& attributes, const char* integers) {
  return only_one({find_vector<std::string>(attributes, "classlabels_strings"),
                   find_vector<int64_t>(attributes, integers)},
                  "classlabels_*");
}

Value winners(Value scores, const Tensor& labels) {
  require<ModelError>(scores.size(1) == labels.size(), "it has {} labels for {} scores", labels.size(),
                      to_string(scores.size(1)));
  return take(constant(scores.module(), labels), squeeze(reduce(scores, Reducer::arg_max, {1}), 1), 0);
}

Value both_margins(Value margin) { return margin * cast(literal(margin.module(), {-1, 1}), margin.type()); }

}  // namespace supple::ops::ml
