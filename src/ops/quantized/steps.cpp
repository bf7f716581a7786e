#include "ops/quantized/steps.hpp"

#include <supple/half.hpp>

#include "ops/conversions.hpp"

namespace supple::ops {

using namespace ir;

Value centered(Value steps, Value zero_point, DataType type) {
  const Value wide = cast(steps, type);
  return zero_point ? wide - fit(cast(zero_point, type), steps.shape()) : wide;
}

Value dequantize(Value steps, Value scale, Value zero_point) {
  const DataType type = steps.type();
  require<ModelError>(is_integer(type) || is_narrow(type), "cannot dequantize {}", type);
  require_type(zero_point, type, "the zero point");
  scale = is_narrow_float(scale.type()) ? cast(scale, DataType::float32) : widen_floats(scale);
  return centered(steps, zero_point, scale.type()) * fit(scale, steps.shape());
}

Value quantize(Value quotients, Value zero_point, DataType type, bool saturates) {
  require<ModelError>(is_integer(type) || is_narrow(type), "cannot quantize to {}", type);
  require_type(zero_point, type, "the zero point");
  if (type == DataType::int8) {
    // Kernels take unsigned activations, and then the two changes of sign cancel.
    zero_point = zero_point ? flip_sign(zero_point) : scalar(quotients.module(), DataType::uint8, 128);
    return flip_sign(quantize(quotients, zero_point, DataType::uint8));
  }
  Value steps = is_narrow_float(type) ? widen(quotients) : apply(Formula::Round, widen(quotients));
  if (zero_point) steps = steps + fit(cast(zero_point, steps.type()), steps.shape());
  if (is_narrow_float(type)) return convert(steps, type, {.saturate = saturates});
  if (is_narrow_integer(type)) return cast(clip(steps, least_of(type), largest_of(type)), type);
  return type == DataType::uint8 ? cast(clip(steps, 0, UINT8_MAX), type) : saturate(steps, type);
}

Value flip_sign(Value bytes) {
  return cast(ir::apply(Formula::Xor, widen(bytes), 128),
              bytes.type() == DataType::int8 ? DataType::uint8 : DataType::int8);
}

Quantized quantize_dynamically(Value x) {
  const auto end = [&](Reducer reducer, Formula formula) {
    return ir::apply(formula, reshape(reduce(x, reducer, axis_range(0, x.rank())), {}), 0);
  };
  const Value low = end(Reducer::min, Formula::Min);
  const Value range = end(Reducer::max, Formula::Max) - low;
  const Value scale = where(is_equal(range, 0), 1, range / UINT8_MAX);
  const Value zero_point = quantize(-low / scale, {}, DataType::uint8);
  return {quantize(x / scale, zero_point, DataType::uint8), scale, zero_point};
}

Value unpack_fields(Value bytes, int bits) {
  if (bits == 8) return bytes;
  std::vector<std::int32_t> shifts;
  for (int shift = 0; shift < 8; shift += bits) shifts.push_back(shift);
  const Value moved =
      ir::apply(Formula::ShiftRight, widen(unsqueeze(bytes, bytes.rank())),
                constant(bytes.module(), {DataType::int32, {std::ssize(shifts)}, shifts.data()}));
  return merge_axes(cast(ir::apply(Formula::And, moved, (1 << bits) - 1), DataType::uint8), bytes.rank() - 1);
}

Value in_blocks(Value x, int axis, int64_t block, Values factors,
                const std::function<Value(Value, const Values&)>& work) {
  Module& module = x.module();
  const auto blocks = divide_exactly(x.size(axis), block);
  for (Value& factor : factors) {
    if (!factor) continue;
    factor = blocks ? unsqueeze(factor, axis + 1)
                    : take(factor, iota(module, x.size(axis)) / number(module, block), axis);
  }
  return blocks ? merge_axes(work(split_axis(x, axis, *blocks, block), factors), axis) : work(x, factors);
}

}  // namespace supple::ops
