// Conversions between floats and scaled integers.

#include "ops/common.hpp"

namespace supple::ops {
namespace {

using namespace ir;

/// Whether one scale serves a whole tensor, each position along an axis, or each block along it.
class Granularity {
 public:
  explicit Granularity(Attributes& attributes)
      : axis_(attributes.integer("axis", 1)), block_size_(attributes.integer("block_size", 0)) {
    require<ModelError>(block_size_ >= 0, "block_size cannot be negative, as {} is", block_size_);
  }

  /// A scale or a zero point, so that it broadcasts to `x`.
  Value spread(Value factor, Value x, const char* name) const {
    if (factor.rank() <= 1 && factor.count() == 1) return reshape(factor, {});
    const int axis = resolve_axis(x.rank() == 1 ? 0 : axis_, x.rank());
    if (block_size_ == 0) {
      require_rank(factor, 1, name);
      return fit(along(factor, axis, x.rank()), x.shape());
    }
    factor = with_shape(factor, with_size(x, axis, ceil_divide(x.size(axis), block_size_)), name);
    return take(factor, iota(x.module(), x.size(axis)) / number(x.module(), block_size_), axis);
  }

 private:
  int64_t axis_;
  int64_t block_size_;
};

/// An attribute that names a type, or is 0 for none.
std::optional<DataType> optional_type(Attributes& attributes, const char* name) {
  return attributes.integer(name, 0) != 0 ? attributes.type(name) : std::nullopt;
}

Value quantize(Value steps, Value zero_point, DataType type) {
  require<ModelError>(is_integer(type), "cannot quantize to {}", type);
  const Value rounded = apply(Formula::Round, widen(steps));
  return saturate(zero_point ? rounded + cast(zero_point, rounded.type()) : rounded, type);
}

Expansion quantize_linear_operator(Attributes& attributes) {
  attributes.ignore("saturate");  // It matters only to the 8-bit float types.
  const Granularity granularity(attributes);
  const auto stated_type = optional_type(attributes, "output_dtype");
  const auto precision = optional_type(attributes, "precision");
  return [=](const Call& call) -> Values {
    const DataType type = stated_type.value_or(call[2] ? call[2].type() : DataType::uint8);
    require_type(call[2], type, "y_zero_point");
    DataType division = precision.value_or(call[1].type());
    if (!is_float(division)) division = DataType::float64;
    const Value x = cast(call[0], division);
    const Value scale = granularity.spread(cast(call[1], division), x, "y_scale");
    return {quantize(x / scale, call[2] ? granularity.spread(call[2], x, "y_zero_point") : Value(), type)};
  };
}

Expansion dequantize_linear_operator(Attributes& attributes) {
  const Granularity granularity(attributes);
  const auto stated_type = optional_type(attributes, "output_dtype");
  return [=](const Call& call) -> Values {
    require<ModelError>(is_integer(call[0].type()), "cannot dequantize {}", call[0].type());
    require_type(call[2], call[0].type(), "x_zero_point");
    const Value scale = granularity.spread(widen_floats(call[1]), call[0], "x_scale");
    Value steps = cast(call[0], scale.type());
    if (call[2]) steps = steps - granularity.spread(cast(call[2], scale.type()), steps, "x_zero_point");
    return {cast(steps * scale, stated_type.value_or(call[1].type()))};
  };
}

Values dynamic_quantize_linear_operator(const Call& call) {
  const Value x = call[0];
  require_type(x, DataType::float32, "x");
  const auto end = [&](Reducer reducer, Formula formula) {
    return ir::apply(formula, reshape(reduce(x, reducer, axis_range(0, x.rank())), {}), 0);
  };
  const Value low = end(Reducer::min, Formula::Min);
  const Value range = end(Reducer::max, Formula::Max) - low;
  const Value scale = where(is_equal(range, 0), 1, range / 255);
  const Value zero_point = quantize(-low / scale, {}, DataType::uint8);
  return {quantize(x / scale, zero_point, DataType::uint8), scale, zero_point};
}

}  // namespace

void add_quantization(Registry& ops) {
  ops.add("QuantizeLinear", {.since = 10, .inputs = 2, .optional = 1}, quantize_linear_operator);
  ops.add("DequantizeLinear", {.since = 10, .inputs = 2, .optional = 1}, dequantize_linear_operator);
  ops.add("DynamicQuantizeLinear", {.since = 11, .outputs = 3}, dynamic_quantize_linear_operator);
}

}  // namespace supple::ops
