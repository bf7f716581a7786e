// Conversions between floats and scaled integers.

#include <algorithm>

#include "ops/quantized/steps.hpp"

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

  /// Gives `work(x, {scale, zero point})`, with the factors in a form that broadcasts.
  Value apply(Value x, Values factors, const std::function<Value(Value, const Values&)>& work) const {
    const auto is_single = [](Value factor) {
      return !factor || (factor.rank() <= 1 && factor.count() == 1);
    };
    const bool has_blocks = block_size_ != 0 && !std::ranges::all_of(factors, is_single);
    const auto axis = [&] { return resolve_axis(x.rank() == 1 ? 0 : axis_, x.rank()); };
    for (std::size_t i = 0; i < factors.size(); ++i) {
      Value& factor = factors[i];
      const char* name = i == 0 ? "the scale" : "the zero point";
      if (!factor) continue;
      if (has_blocks) {
        const Shape blocks = with_size(x, axis(), ceil_divide(x.size(axis()), block_size_));
        factor = is_single(factor) ? expand(factor, blocks) : with_shape(factor, blocks, name);
      } else if (is_single(factor)) {
        factor = reshape(factor, {});
      } else {
        require_rank(factor, 1, name);
        factor = fit(along(factor, axis(), x.rank()), x.shape());
      }
    }
    return has_blocks ? in_blocks(x, axis(), block_size_, factors, work) : work(x, factors);
  }

 private:
  int64_t axis_;
  int64_t block_size_;
};

/// An attribute that names a type, or is 0 for none.
std::optional<DataType> optional_type(Attributes& attributes, const char* name) {
  return attributes.integer(name, 0) != 0 ? attributes.type(name) : std::nullopt;
}

Expansion quantize_linear_operator(Attributes& attributes) {
  const bool saturates = attributes.flag("saturate", true);
  const Granularity granularity(attributes);
  const auto stated_type = optional_type(attributes, "output_dtype");
  const auto precision = optional_type(attributes, "precision");
  return [=](const Call& call) -> Values {
    const DataType type = stated_type.value_or(call[2] ? call[2].type() : DataType::uint8);
    require_type(call[2], type, "y_zero_point");
    DataType division = precision.value_or(call[1].type());
    if (!is_float(division)) division = is_narrow_float(division) ? DataType::float32 : DataType::float64;
    return {granularity.apply(cast(call[0], division), {cast(call[1], division), call[2]},
                              [&](Value x, const Values& factors) {
                                return quantize(x / factors[0], factors[1], type, saturates);
                              })};
  };
}

Expansion dequantize_linear_operator(Attributes& attributes) {
  const Granularity granularity(attributes);
  const auto stated_type = optional_type(attributes, "output_dtype");
  return [=](const Call& call) -> Values {
    require_type(call[2], call[0].type(), "x_zero_point");
    const Value y = granularity.apply(call[0], {call[1], call[2]}, [](Value x, const Values& factors) {
      return dequantize(x, factors[0], factors[1]);
    });
    return {cast(y, stated_type.value_or(is_float(call[1].type()) ? call[1].type() : y.type()))};
  };
}

Values dynamic_quantize_linear_operator(const Call& call) {
  require_type(call[0], DataType::float32, "x");
  const auto [steps, scale, zero_point] = quantize_dynamically(call[0]);
  return {steps, scale, zero_point};
}

}  // namespace

void add_quantization(Registry& ops) {
  ops.add("QuantizeLinear", {.since = 10, .inputs = 2, .optional = 1}, quantize_linear_operator);
  ops.add("DequantizeLinear", {.since = 10, .inputs = 2, .optional = 1}, dequantize_linear_operator);
  ops.add("DynamicQuantizeLinear", {.since = 11, .outputs = 3}, dynamic_quantize_linear_operator);
  ops.add("com.microsoft::QuantizeLinear", {.inputs = 2, .optional = 1}, quantize_linear_operator);
  ops.add("com.microsoft::DequantizeLinear", {.inputs = 2, .optional = 1}, dequantize_linear_operator);
  add_block_operators(ops);
  add_gguf_operators(ops);
  add_linear_forms(ops);
  add_quantized_products(ops);
}

}  // namespace supple::ops
