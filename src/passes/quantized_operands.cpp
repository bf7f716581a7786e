#include "passes/quantized_operands.hpp"

#include <algorithm>
#include <cmath>

#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;
using math::Formula;

bool holds_steps(DataType type) { return ops::is_byte(type) || is_narrow_integer(type); }

/// Whether the two are made in the same way from the same values. A spelling is recognised by building it
/// again, so that it is written only once.
bool same_work(Value a, Value b) {
  if (a == b) return true;
  if (!a || !b || a.producer() == nullptr || b.producer() == nullptr || a.producer()->has_effects())
    return false;
  return a.type() == b.type() && a.shape() == b.shape() &&
         a.producer()->operation == b.producer()->operation &&
         std::ranges::equal(a.producer()->inputs, b.producer()->inputs, same_work);
}

/// What `count` nodes in a row make `value` from, by their first inputs; null if there are fewer.
Value ancestor(Value value, int count) {
  for (; count > 0 && value; --count) {
    const Node* node = value.producer();
    value = node != nullptr && !node->has_effects() && !node->inputs.empty() ? node->inputs[0] : Value();
  }
  return value;
}

/// The steps of which `value` is a Cast to int32 or float32, or null.
Value uncast(Value value) {
  if (formula_of(value) != Formula::Cast) return {};
  const Value x = value.input(0);
  if (holds_steps(x.type())) return x;
  return x.type() == DataType::int32 && formula_of(x) == Formula::Cast && holds_steps(x.input(0).type())
             ? x.input(0)
             : Value();
}

/// The number that a zero point of one constant element has.
std::optional<double> number_of(Value zero_point) {
  if (!zero_point) return 0;
  if (zero_point.count() != 1) return std::nullopt;
  const Value steps = uncast(above_views(zero_point));
  return scalar_value(steps ? steps : zero_point);
}

bool is_whole_within(std::optional<double> number, double low, double high) {
  return number && low <= *number && *number <= high && *number == std::floor(*number);
}

bool is_small_and_whole(Value zero_point) {
  return is_whole_within(number_of(zero_point), INT8_MIN, UINT8_MAX) || uncast(above_views(zero_point));
}

std::optional<ops::Quantized> match_centered(Value value) {
  const bool subtracts = formula_of(value) == Formula::Sub;
  const Value steps = uncast(subtracts ? value.input(0) : value);
  const Value zero_point = subtracts ? value.input(1) : Value();
  if (!steps || steps.shape() != value.shape() || !is_small_and_whole(zero_point)) return std::nullopt;
  return ops::Quantized{steps, {}, zero_point};
}

/// Brings steps of fewer than 8 bits together in bytes, along the first axis. Signed ones become unsigned.
Value packed_steps(Value steps, int bits, double offset) {
  const int fields = 8 / bits;
  Value bytes;
  for (int field = 0; field < fields; ++field) {
    const Value own = cast(slice(steps, 0, field, steps.size(0) / fields, fields), DataType::int32) + offset;
    bytes = field == 0 ? own : bytes + own * (1 << field * bits);
  }
  return cast(bytes, DataType::uint8);
}

/// A factor that broadcasts to `shape` as `[blocks, columns]`; null if it varies along any other axis.
Value by_block_and_column(Value factor, const Shape& shape, std::optional<int> block_axis, int column_axis) {
  const int rank = static_cast<int>(shape.size());
  for (int axis = 0; axis < rank; ++axis) {
    if (axis != block_axis && axis != column_axis && aligned_size(factor, rank, axis) != 1) return {};
  }
  const Dim blocks = block_axis ? aligned_size(factor, rank, *block_axis) : 1;
  const Dim columns = aligned_size(factor, rank, column_axis);
  factor = block_axis > column_axis ? transpose(reshaped(factor, {columns, blocks}), {1, 0})
                                    : reshaped(factor, {blocks, columns});
  return expanded(factor, {block_axis ? shape[*block_axis] : 1, shape[column_axis]});
}

/// Turns the steps of a matrix, in two or three axes, into bytes of `[depth, columns]`.
bool lay_out_matrix(Weights& weights, int depth_axis) {
  Value& steps = weights.parts.steps;

  const Value bytes = depth_axis == 1 ? ancestor(steps, 6) : Value();  // Past the nodes that unpack them.
  for (const int bits : {2, 4}) {
    if (bytes && bytes.type() == DataType::uint8 && bytes.rank() == steps.rank() &&
        same_work(steps, ops::unpack_fields(bytes, bits))) {
      steps = bytes;
      weights.bits = bits;
      break;
    }
  }
  if (steps.rank() == 3) steps = ops::merge_axes(steps, depth_axis);
  if (depth_axis == 1) steps = transpose(steps, {1, 0});
  if (!is_narrow(steps.type())) return true;
  weights.bits = info_of(steps.type()).bits;
  if (steps.size(0) % (8 / weights.bits) != 0) return false;
  const double offset = info_of(steps.type()).kind == TypeKind::narrow_signed ? 1 << (weights.bits - 1) : 0;
  steps = packed_steps(steps, weights.bits, offset);
  weights.parts.zero_point = weights.parts.zero_point + offset;
  return true;
}

}  // namespace

std::optional<ops::Quantized> match_dequantized(Value value) {
  if (value.type() == DataType::int32) return match_centered(value);
  if (value.type() != DataType::float32 || formula_of(value) != Formula::Mul) return std::nullopt;
  auto found = match_centered(value.input(0));
  if (!found || found->steps.shape() != value.shape()) return std::nullopt;
  found->scale = value.input(1);
  return found;
}

Value unflipped(Value value) {
  const Value bytes = ancestor(value, 3);
  return bytes && ops::is_byte(bytes.type()) && same_work(value, ops::flip_sign(bytes)) ? bytes : Value();
}

bool is_dynamic_scale(Value scale, Value input) {
  return input.type() == DataType::float32 &&
         same_work(above_views(scale), ops::quantize_dynamically(input).scale);
}

std::optional<Activations> match_activations(Value value) {
  const auto found = match_dequantized(value);
  if (!found || !ops::is_byte(found->steps.type()) || (found->scale && found->scale.count() != 1))
    return std::nullopt;
  const auto [steps, scale, zero_point] = *found;
  const bool is_signed = steps.type() == DataType::int8;
  const double offset = is_signed ? 128 : 0;
  if (const auto number = number_of(zero_point); is_whole_within(number, -offset, UINT8_MAX - offset)) {
    const Value original = is_signed ? unflipped(steps) : steps;
    return Activations{original ? original : ops::flip_sign(steps), static_cast<int>(*number + offset),
                       scale};
  }
  const Value x = ancestor(steps, 5);  // Past a Cast, a Clip, an Add, a Round and a Div.
  if (!zero_point || !x || x.type() != DataType::float32) return std::nullopt;
  const ops::Quantized dynamic = ops::quantize_dynamically(x);
  const Value own_zero_point = uncast(above_views(zero_point));
  if (!same_work(steps, dynamic.steps) || !own_zero_point ||
      !same_work(above_views(own_zero_point), dynamic.zero_point)) {
    return std::nullopt;
  }
  return Activations{x, 0, scale};
}

std::optional<Weights> match_weights(Value value, bool slides, const IsFoldable& is_foldable) {
  if (value.depends() != Depends::nothing || value.count() == 0 || (!slides && value.rank() != 2))
    return std::nullopt;
  // A matrix may be transposed, have its depth cut short, and have that split into blocks.
  int depth_axis = 0;
  std::optional<int> block_axis;
  if (!slides) {
    if (const auto* op = value.as<Transpose>()) {
      depth_axis = op->order[0];
      value = value.input(0);
    }
    if (const auto* op = value.as<Slice>(); op != nullptr && *op == Slice{depth_axis, 0, 1})
      value = value.input(0);
    const int columns = depth_axis == 0 ? -1 : 0;
    if (value.as<Reshape>() != nullptr && value.input(0).rank() == 3 &&
        value.input(0).size(columns) == value.size(columns)) {
      block_axis = depth_axis;
      value = value.input(0);
    }
  }
  const auto found = match_dequantized(value);
  if (!found || (slides && !ops::is_byte(found->steps.type()))) return std::nullopt;

  const int column_axis = slides || depth_axis == 1 ? 0 : value.rank() - 1;
  Weights weights{*found, 8, *value.size(slides ? 1 : depth_axis + (block_axis ? 1 : 0)).constant()};
  for (const Value part : {found->steps, found->scale, found->zero_point}) {
    if (part && !is_foldable(part)) return std::nullopt;
  }
  if (!found->zero_point) weights.parts.zero_point = scalar(value.module(), value.type(), 0);
  if (!slides && !lay_out_matrix(weights, depth_axis)) return std::nullopt;
  for (Value* factor : {&weights.parts.scale, &weights.parts.zero_point}) {
    if (!*factor) continue;
    *factor = by_block_and_column(*factor, value.shape(), block_axis, column_axis);
    if (!*factor) return std::nullopt;
  }
  return weights;
}

}  // namespace supple::passes
