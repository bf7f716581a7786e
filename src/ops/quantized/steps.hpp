#pragma once

// The arithmetic of quantized numbers, each of which stands for `(step - zero point) * scale`. The passes
// recognise what these build. A zero point may be null, and factors broadcast.

#include "ops/common.hpp"

namespace supple::ops {

inline bool is_byte(DataType type) { return type == DataType::int8 || type == DataType::uint8; }

/// `steps - zero_point`, in `type`.
ir::Value centered(ir::Value steps, ir::Value zero_point, DataType type);
/// In the type in which the scale is computed.
ir::Value dequantize(ir::Value steps, ir::Value scale, ir::Value zero_point);
/// Takes numbers that are already divided by their scale. `saturates` matters only to the 8-bit floats.
ir::Value quantize(ir::Value quotients, ir::Value zero_point, DataType type, bool saturates = true);

/// int8 as the uint8 that is 128 more, and the other way round.
ir::Value flip_sign(ir::Value bytes);

struct Quantized {
  ir::Value steps;
  ir::Value scale;
  ir::Value zero_point;
};

/// To uint8, with one scale that fits all of `x` and zero.
Quantized quantize_dynamically(ir::Value x);

/// Splits each byte along the last axis into its fields of `bits`, the lowest first.
ir::Value unpack_fields(ir::Value bytes, int bits);

/// Gives `work(x, factors)`, where each factor that is not null has one element for each block along `axis`.
/// `work` is elementwise, and its arguments broadcast.
ir::Value in_blocks(ir::Value x, int axis, int64_t block, ir::Values factors,
                    const std::function<ir::Value(ir::Value, const ir::Values&)>& work);

// The parts of this family.
void add_block_operators(Registry& ops);
void add_gguf_operators(Registry& ops);
void add_linear_forms(Registry& ops);
void add_quantized_products(Registry& ops);

}  // namespace supple::ops
