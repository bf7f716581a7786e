// Operators that draw at random. Each shapes uniform numbers with ordinary arithmetic.

#include <bit>
#include <numbers>

#include "ops/common.hpp"

namespace supple::ops {
namespace {

using namespace ir;

Random read_seed(Attributes& attributes) {
  const auto seed = attributes.find<float>("seed");
  return {seed ? std::optional<std::uint64_t>(std::bit_cast<std::uint32_t>(*seed)) : std::nullopt};
}

/// Numbers between 0 and 1 in the type in which `type` is computed.
Value fractions(Module& module, DataType type, const Shape& shape, const Random& how) {
  require<ModelError>(is_float(type), "floats are needed, not {}", type);
  return random(module, math::compute_type(type), shape, how);
}

Value shifted(Value x, double offset) { return offset == 0 ? x : x + offset; }

class Uniform {
 public:
  explicit Uniform(Attributes& attributes)
      : how_(read_seed(attributes)), low_(attributes.real("low", 0)), high_(attributes.real("high", 1)) {}

  Value operator()(Module& module, DataType type, const Shape& shape) const {
    const Value fraction = fractions(module, type, shape, how_);
    const Value x = cast(shifted(scaled(fraction, high_ - low_), low_), type);
    // Rounding may reach the upper end, which the range leaves out.
    return x == fraction || high_ <= low_ ? x : where(is_less(x, high_), x, low_);
  }

 private:
  Random how_;
  double low_;
  double high_;
};

class Normal {
 public:
  explicit Normal(Attributes& attributes)
      : how_(read_seed(attributes)), mean_(attributes.real("mean", 0)), scale_(attributes.real("scale", 1)) {}

  /// Box and Muller's transform, over the half turn in which a cosine takes each value once.
  Value operator()(Module& module, DataType type, const Shape& shape) const {
    const Value radius = apply(Formula::Sqrt, apply(Formula::Log, fractions(module, type, shape, how_)) * -2);
    const Value cosine = apply(Formula::Cos, fractions(module, type, shape, how_) * std::numbers::pi);
    return cast(shifted(scaled(radius * cosine, scale_), mean_), type);
  }

 private:
  Random how_;
  double mean_;
  double scale_;
};

template <class Distribution>
Expansion sample_operator(Attributes& attributes) {
  const auto sizes = attributes.get<std::vector<int64_t>>("shape");
  const DataType type = attributes.type("dtype").value_or(DataType::float32);
  return [=, draw = Distribution(attributes)](const Call& call) -> Values {
    return {draw(call.module, type, read_sizes(literal(call.module, Shape(sizes.begin(), sizes.end()))))};
  };
}

template <class Distribution>
Expansion sample_like_operator(Attributes& attributes) {
  return [type = attributes.type("dtype"), draw = Distribution(attributes)](const Call& call) -> Values {
    return {draw(call.module, type.value_or(call[0].type()), call[0].shape())};
  };
}

Expansion bernoulli_operator(Attributes& attributes) {
  return [type = attributes.type("dtype"), how = read_seed(attributes)](const Call& call) -> Values {
    const Value chance = call[0];
    const Value fraction = fractions(call.module, chance.type(), chance.shape(), how);
    return {cast(is_less(fraction, widen(chance)), type.value_or(chance.type()))};
  };
}

Expansion multinomial_operator(Attributes& attributes) {
  const DataType type = attributes.type("dtype").value_or(DataType::int32);
  const int64_t samples = attributes.integer("sample_size", 1);
  require<ModelError>(type == DataType::int32 || type == DataType::int64,
                      "dtype is {}, but must be int32 or int64", type);
  require<ModelError>(samples >= 0, "sample_size cannot be {}", samples);
  return [=, how = read_seed(attributes)](const Call& call) -> Values {
    const Value x = call[0];
    require_rank(x, 2, "input");
    call.module.require(less(0, x.size(1)), "input has the shape {}, and so no classes", {x.shape()});
    // In float32, the small chances of a large vocabulary would be lost in the running total.
    const Value totals = accumulate(cast(softmax(widen_floats(x)), DataType::float64), {Reducer::sum, 1});
    return {cast(search(totals, fractions(call.module, DataType::float64, {x.size(0), samples}, how)), type)};
  };
}

/// The output and the mask.
Values drop(Value x, Value given_ratio, const Random& how) {
  Module& module = x.module();
  const Value fraction = fractions(module, x.type(), x.shape(), how);
  const Value ratio = given_ratio ? cast(widen_floats(as_scalar(given_ratio, "ratio")), fraction.type())
                                  : scalar(module, fraction.type(), 0.5);
  module.require(module.read_scalar(is_at_most(0, ratio) & is_less(ratio, 1)), "ratio must be in [0, 1)");
  const Value mask = is_at_most(ratio, fraction);
  return {cast(widen(x) * where(mask, 1 / (1 - ratio), 0), x.type()), mask};
}

Expansion dropout_operator(Attributes& attributes) {
  attributes.ignore("ratio");  // Before opset 12, there is no training mode.
  const auto seed = attributes.find<int64_t>("seed");
  const Random how{seed ? std::optional<std::uint64_t>(*seed) : std::nullopt};
  const bool boolean_mask = attributes.opset() >= 10;
  return [=](const Call& call) -> Values {
    Module& module = call.module;
    const Value x = call[0];
    const auto keep_all = [&] {
      return Values{x, filled(module, boolean_mask ? DataType::boolean : x.type(), 1, x.shape())};
    };
    require_type(call[2], DataType::boolean, "training_mode");
    if (!call[2] || (call[1] && scalar_value(call[1]) == 0.0)) return keep_all();
    const Dim training = module.read_scalar(call[2]);
    if (module.assume(negate(training))) return keep_all();
    return branch(module, training, {keep_all, [&] { return drop(x, call[1], how); }});
  };
}

}  // namespace

void add_random(Registry& ops) {
  ops.add("RandomUniform", {.inputs = 0}, sample_operator<Uniform>);
  ops.add("RandomUniformLike", {}, sample_like_operator<Uniform>);
  ops.add("RandomNormal", {.inputs = 0}, sample_operator<Normal>);
  ops.add("RandomNormalLike", {}, sample_like_operator<Normal>);
  ops.add("Bernoulli", {.since = 15}, bernoulli_operator);
  ops.add("Multinomial", {}, multinomial_operator);
  ops.add("Dropout", {.optional = 2, .outputs = 2}, dropout_operator);
}

}  // namespace supple::ops
