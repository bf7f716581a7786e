// Products and convolutions of bytes, which are summed exactly in int32.

#include "ops/quantized/steps.hpp"
#include "ops/windows.hpp"

namespace supple::ops {
namespace {

using namespace ir;

/// The factor as a scalar if it has one element, and otherwise a vector that runs along `axis` of `rank`.
Value single_or_along(Value factor, int axis, int rank) {
  if (!factor) return factor;
  if (factor.count() == 1) return reshape(factor, {});
  return factor.rank() == 1 && axis >= 0 ? along(factor, axis, rank) : factor;
}

/// For the left side of a product, a vector has an element for each row.
Value for_rows(Value factor) { return single_or_along(factor, 0, 2); }
Value for_columns(Value factor) { return single_or_along(factor, 0, 1); }

Value widened_steps(Value steps, Value zero_point, DataType type = DataType::int32) {
  require<ModelError>(is_byte(steps.type()), "int8 or uint8 is needed, not {}", steps.type());
  require_type(zero_point, steps.type(), "the zero point");
  return centered(steps, zero_point, type);
}

Value integer_product(Value a, Value a_zero_point, Value b, Value b_zero_point) {
  return matmul(widened_steps(a, for_rows(a_zero_point)), widened_steps(b, for_columns(b_zero_point)));
}

Value scaled_sums(Value sums, Value scale) { return cast(sums, scale.type()) * fit(scale, sums.shape()); }

Value joint_scale(Value a_scale, Value b_scale) {
  return widen_floats(for_rows(a_scale)) * widen_floats(for_columns(b_scale));
}

Value with_bias(Value y, Value bias) { return bias ? y + fit(cast(bias, y.type()), y.shape()) : y; }

Values matmul_integer_operator(const Call& call) {
  return {integer_product(call[0], call[2], call[1], call[3])};
}

Values linear_matmul_operator(const Call& call) {
  const Value y_scale = widen_floats(for_columns(call[6]));
  Value quotients;
  if (is_byte(call[0].type()) && is_byte(call[3].type())) {
    quotients = scaled_sums(integer_product(call[0], call[2], call[3], call[5]),
                            joint_scale(call[1], call[4]) / y_scale);
  } else {
    const Value y = matmul(dequantize(call[0], for_rows(call[1]), for_rows(call[2])),
                           dequantize(call[3], for_columns(call[4]), for_columns(call[5])));
    quotients = y / fit(y_scale, y.shape());
  }
  return {quantize(quotients, for_columns(call[7]), call[7].type())};
}

Values matmul_integer_to_float_operator(const Call& call) {
  const Value y =
      scaled_sums(integer_product(call[0], call[4], call[1], call[5]), joint_scale(call[2], call[3]));
  return {cast(with_bias(y, call[6]), call[2].type())};
}

Values dynamic_quantize_matmul_operator(const Call& call) {
  require_type(call[0], DataType::float32, "A");
  const Quantized a = quantize_dynamically(call[0]);
  const Value sums = integer_product(a.steps, a.zero_point, call[1], call[3]);
  return {with_bias(scaled_sums(sums, joint_scale(a.scale, call[2])), call[4])};
}

Expansion gemm_operator(Attributes& attributes) {
  const float alpha = attributes.real("alpha", 1);
  const bool transposes_a = attributes.flag("transA");
  const bool transposes_b = attributes.flag("transB");
  return [=](const Call& call) -> Values {
    require_rank(call[0], 2, "A");
    require_rank(call[3], 2, "B");
    require_type(call[6], DataType::int32, "C");
    const Value sums =
        with_bias(integer_product(transposes_a ? transpose_matrices(call[0]) : call[0], call[2],
                                  transposes_b ? transpose_matrices(call[3]) : call[3], call[5]),
                  call[6]);
    const Value scale = scaled(joint_scale(call[1], call[4]), alpha);
    if (!call[8]) return {scaled_sums(sums, scale)};
    require<ModelError>(bool{call[7]}, "y_zero_point is given without y_scale");
    return {quantize(scaled_sums(sums, scale / as_scalar(call[7], "y_scale")),
                     as_scalar(call[8], "y_zero_point"), call[8].type())};
  };
}

class IntegerConvolution {
 public:
  explicit IntegerConvolution(Attributes& attributes)
      : sliding_(attributes), groups_(attributes.integer("group", 1)) {
    require<ModelError>(groups_ > 0, "group must be positive, not {}", groups_);
  }

  Value operator()(Value x, Value x_zero_point, Value filter, Value filter_zero_point, Value bias) const {
    const Windows windows = sliding_.over(x, filter);
    const DataType type = suits_floats(filter) ? DataType::float32 : DataType::int32;
    const Value sums = conv(
        widened_steps(x, x_zero_point ? as_scalar(x_zero_point, "x_zero_point") : Value(), type),
        widened_steps(filter, single_or_along(filter_zero_point, 0, x.rank()), type), {}, groups_, windows);
    require_type(bias, DataType::int32, "B");
    return with_bias(cast(sums, DataType::int32),
                     bias ? along(with_shape(bias, {sums.size(1)}, "B"), 1, x.rank()) : bias);
  }

 private:
  /// Small groups are worked faster in float32, which holds their few products' sums exactly.
  bool suits_floats(Value filter) const {
    constexpr int64_t exact_terms = (1 << 24) / (UINT8_MAX * UINT8_MAX);
    constexpr int64_t fewest_outputs = 16;
    return groups_ > 1 && (filter.size(0) / groups_).range().high < fewest_outputs &&
           product(sizes(filter, 1)).range().high <= exact_terms;
  }

  Sliding sliding_;
  int64_t groups_;
};

Expansion conv_integer_operator(Attributes& attributes) {
  return [convolution = IntegerConvolution(attributes)](const Call& call) -> Values {
    return {convolution(call[0], call[2], call[1], call[3], {})};
  };
}

Expansion linear_conv(Attributes& attributes, bool channels_last) {
  return [convolution = IntegerConvolution(attributes), channels_last](const Call& call) -> Values {
    require_rank_at_least(call[0], 3, "x");
    const int rank = call[0].rank();
    const Value x = channels_last ? move_axis(call[0], rank - 1, 1) : call[0];
    const Value scale = widen_floats(as_scalar(call[1], "x_scale")) *
                        widen_floats(single_or_along(call[4], 1, rank)) /
                        widen_floats(as_scalar(call[6], "y_scale"));
    const Value y = quantize(scaled_sums(convolution(x, call[2], call[3], call[5], call[8]), scale),
                             as_scalar(call[7], "y_zero_point"), call[7].type());
    return {channels_last ? move_axis(y, 1, rank - 1) : y};
  };
}

}  // namespace

void add_quantized_products(Registry& ops) {
  ops.add("MatMulInteger", {.since = 10, .inputs = 2, .optional = 2}, matmul_integer_operator);
  ops.add("QLinearMatMul", {.since = 10, .inputs = 8}, linear_matmul_operator);
  ops.add("ConvInteger", {.since = 10, .inputs = 2, .optional = 2}, conv_integer_operator);
  ops.add("QLinearConv", {.since = 10, .inputs = 8, .optional = 1},
          [](Attributes& attributes) { return linear_conv(attributes, false); });
  ops.add("com.microsoft::QLinearConv", {.inputs = 8, .optional = 1},
          [](Attributes& attributes) { return linear_conv(attributes, attributes.flag("channels_last")); });
  ops.add("com.microsoft::MatMulIntegerToFloat", {.inputs = 4, .optional = 3},
          matmul_integer_to_float_operator);
  ops.add("com.microsoft::DynamicQuantizeMatMul", {.inputs = 3, .optional = 2},
          dynamic_quantize_matmul_operator);
  ops.add("com.microsoft::QGemm", {.inputs = 6, .optional = 3}, gemm_operator);
}

}  // namespace supple::ops
