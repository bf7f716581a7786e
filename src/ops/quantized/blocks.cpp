// ONNX Runtime's operators on weights of a few bits, with a scale for each block.

#include "ops/microsoft/standard.hpp"
#include "ops/quantized/steps.hpp"

namespace supple::ops {
namespace {

using namespace ir;
using microsoft::read_positive;

int read_bits(Attributes& attributes) {
  const int64_t bits = attributes.integer("bits", 4);
  require<UnsupportedError>(bits == 2 || bits == 4 || bits == 8,
                            "bits is {}, and only 2, 4 and 8 are supported", bits);
  return static_cast<int>(bits);
}

Value middle_step(Module& module, int bits) { return scalar(module, DataType::uint8, 1 << (bits - 1)); }

/// The first `count` fields along the last axis, whose last byte may have some to spare.
Value first_fields(Value bytes, int bits, Dim count, const char* name) {
  bytes = with_shape(bytes, with_size(bytes, bytes.rank() - 1, ceil_divide(count * bits, 8)), name);
  return slice(unpack_fields(bytes, bits), bytes.rank() - 1, 0, count);
}

class MatMulNBits {
 public:
  explicit MatMulNBits(Attributes& attributes)
      : depth_(read_positive(attributes, "K")),
        columns_(read_positive(attributes, "N")),
        block_(read_positive(attributes, "block_size")),
        bits_(read_bits(attributes)) {
    attributes.ignore("accuracy_level");  // It allows less accuracy than float32, and asks for none.
    require<ModelError>(block_ % 8 == 0, "block_size must be a multiple of 8, not {}", block_);
    require<UnsupportedError>(attributes.integer("weight_prepacked", 0) == 0,
                              "weights that are packed for one device are not supported");
  }

  Values operator()(const Call& call) const {
    require_rank_at_least(call[0], 1, "A");
    require_type(call[1], DataType::uint8, "B");
    require_type(call[2], call[0].type(), "scales");
    require_type(call[5], call[0].type(), "bias");
    const Value a = widen_floats(call[0]);
    const bool is_omitted = call.module.decide(equal(call[1].count(), 0)).value_or(false);
    Value y = is_omitted ? filled(call.module, a.type(), 0, with_size(a, a.rank() - 1, columns_))
                         : matmul(a, transpose_matrices(weights(call)));
    if (call[5]) y = y + with_shape(widen(call[5]), {columns_}, "bias");
    return {cast(y, call[0].type())};
  }

 private:
  /// As `[columns, depth]`.
  Value weights(const Call& call) const {
    const Dim blocks = ceil_divide(depth_, block_);
    const Value steps = unpack_fields(reshape(call[1], {columns_, blocks, block_ / 8 * bits_}), bits_);
    const Value scales = reshape(widen(call[2]), {columns_, blocks});
    Value zero_points = call[3] ? call[3] : middle_step(call.module, bits_);
    if (call[3] && call[3].type() == DataType::uint8) {
      zero_points = first_fields(reshape(call[3], {columns_, ceil_divide(blocks * bits_, 8)}), bits_, blocks,
                                 "zero_points");
    } else if (call[3]) {
      zero_points = reshape(widen_floats(call[3]), scales.shape());
    }
    const auto in_depth = [&](Value x) { return slice(merge_axes(x, 1), 1, 0, depth_); };
    const Value groups =
        call[4] ? slice(flatten_from(call[4], 0), 0, 0, min(call[4].count(), depth_)) : Value();
    const auto spread = [&](Value factor) {
      if (factor.rank() == 0) return factor;
      return groups ? take(factor, with_shape(groups, {depth_}, "g_idx"), 1) : unsqueeze(factor, 2);
    };
    const Value b =
        centered(groups ? in_depth(steps) : steps, spread(zero_points), scales.type()) * spread(scales);
    return groups ? b : in_depth(b);
  }

  int64_t depth_;
  int64_t columns_;
  int64_t block_;
  int bits_;
};

/// Only the rows that are asked for are unpacked and scaled.
Expansion gather_block_quantized_operator(Attributes& attributes) {
  const int bits = read_bits(attributes);
  const int64_t stated_block = attributes.integer("block_size", 128);
  const int64_t stated_gather_axis = attributes.integer("gather_axis", 0);
  const int64_t stated_block_axis = attributes.integer("quantize_axis", 1);
  require<ModelError>(stated_block >= 0, "block_size cannot be negative, as {} is", stated_block);
  return [=](const Call& call) -> Values {
    const Value data = call[0];
    const int last = data.rank() - 1;
    const int gather_axis = resolve_axis(stated_gather_axis, data.rank());
    const int block_axis = resolve_axis(stated_block_axis, data.rank());
    const int field_bits = data.type() == DataType::uint8 ? bits : 8;
    require<ModelError>(field_bits == 8 || gather_axis != last,
                        "packed data cannot be gathered along its last axis");
    require_type(call[3], data.type(), "zero_points");
    require_rank(call[2], data.rank(), "scales");

    Shape blocks = with_size(data, last, data.size(last) * (8 / field_bits));
    const int64_t block =
        stated_block != 0 ? stated_block : std::max<int64_t>(call.module.specialize(blocks[block_axis]), 1);
    blocks[block_axis] = ceil_divide(blocks[block_axis], block);
    Value rows = call[1];
    const Value steps = unpack_fields(take(data, rows, gather_axis), field_bits);
    if (gather_axis == block_axis) {
      rows = cast(rows, DataType::int64);
      rows = where(is_less(rows, 0), rows + number(call.module, data.size(gather_axis)), rows) /
             number(call.module, block);
    }
    Values factors{take(expand(call[2], blocks), rows, gather_axis), Value()};
    if (call[3]) {
      Shape bytes = blocks;
      bytes[last] = ceil_divide(blocks[last] * field_bits, 8);
      factors[1] = take(with_shape(call[3], bytes, "zero_points"), rows, gather_axis);
      if (field_bits != 8) factors[1] = first_fields(factors[1], field_bits, blocks[last], "zero_points");
    } else if (data.type() == DataType::uint8) {
      factors[1] = expand(middle_step(call.module, bits), factors[0].shape());
    }
    const auto work = [](Value x, const Values& own) { return dequantize(x, own[0], own[1]); };
    const int axis = block_axis + (block_axis > gather_axis ? rows.rank() - 1 : 0);
    return {
        cast(gather_axis == block_axis ? work(steps, factors) : in_blocks(steps, axis, block, factors, work),
             call[2].type())};
  };
}

}  // namespace

void add_block_operators(Registry& ops) {
  ops.add("com.microsoft::MatMulNBits", {.inputs = 3, .optional = 3},
          [](Attributes& attributes) -> Expansion { return MatMulNBits(attributes); });
  ops.add("com.microsoft::GatherBlockQuantized", {.inputs = 3, .optional = 1},
          gather_block_quantized_operator);
}

}  // namespace supple::ops
