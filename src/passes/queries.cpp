#include "passes/queries.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "base/elements.hpp"

namespace supple::passes {

using namespace ir;
using math::Formula;

namespace {

bool is_not_unit(Dim size) { return size != 1; }

}  // namespace

Value above_views(Value value) {
  constexpr int max_views = 8;
  for (int i = 0; i < max_views && value.producer() != nullptr && value.producer()->is_view(); ++i) {
    value = value.input(0);
  }
  return value;
}

std::optional<Formula> formula_of(Value value) {
  const auto* op = value.as<Map>();
  if (op == nullptr || op->tape.size() != 1) return std::nullopt;
  const math::Instruction& step = op->tape[0];
  for (int i = 0; i < math::info_of(step.formula).arity; ++i) {
    if (step.operands[i] != i) return std::nullopt;
  }
  return step.formula;
}

bool may_fail(const Node& node) {
  const auto* op = node.as<Map>();
  if (op == nullptr) return node.as<Gather>() != nullptr || node.as<Scatter>() != nullptr;
  return std::ranges::any_of(op->tape, [](const math::Instruction& step) {
    return is_integer(step.type) && (step.formula == Formula::Div || step.formula == Formula::Mod ||
                                     step.formula == Formula::Remainder || step.formula == Formula::Pow);
  });
}

bool moves_elements(const Node& node) {
  return node.is_view() || node.as<Concat>() != nullptr || node.as<Gather>() != nullptr;
}

Value viewed_constant(Value value) {
  value = above_views(value);
  return value.as<Constant>() != nullptr ? value : Value();
}

Value widened_half(Value value) {
  if (!value || value.type() != DataType::float32) return {};
  value = above_views(value);
  return formula_of(value) == Formula::Cast && is_half(value.input(0).type()) ? value.input(0) : Value();
}

const Tape* tape_of(const Operation& operation) {
  if (const auto* op = std::get_if<Map>(&operation)) return &op->tape;
  if (const auto* op = std::get_if<MatMul>(&operation)) return &op->epilogue;
  if (const auto* op = std::get_if<Conv>(&operation)) return &op->epilogue;
  if (const auto* op = std::get_if<QuantizedProduct>(&operation)) return &op->epilogue;
  if (const auto* op = std::get_if<Attention>(&operation)) return &op->scores;
  return nullptr;
}

Tape* tape_of(Operation& operation) { return const_cast<Tape*>(tape_of(std::as_const(operation))); }

int channel_axis(Value product) {
  const auto* quantized = product.as<QuantizedProduct>();
  const bool slides = quantized != nullptr ? !quantized->windows.empty() : product.as<Conv>() != nullptr;
  return slides ? 1 : product.rank() - 1;
}

bool is_integer_product(Value value) {
  const auto* op = value.as<QuantizedProduct>();
  return op != nullptr && op->block == 0;
}

bool is_factor(const Node& node, std::size_t input) {
  if (node.as<Normalize>() != nullptr) return input > 0;
  return input == 2 && (node.as<MatMul>() != nullptr || node.as<Conv>() != nullptr);
}

Dim aligned_size(Value x, int rank, int axis) { return axis < rank - x.rank() ? 1 : x.size(axis - rank); }

std::optional<InputAxes> axes_along(const Node& node, int axis) {
  const Value result = node.outputs[0];
  const bool is_last = axis == result.rank() - 1;
  InputAxes axes(node.inputs.size());
  const auto follow = [&](std::size_t first, std::size_t end) {
    for (std::size_t i = first; i < end; ++i) {
      const Value x = node.inputs[i];
      if (aligned_size(x, result.rank(), axis) == result.size(axis))
        axes[i] = axis - result.rank() + x.rank();
    }
  };
  const auto* reduction = node.as<Reduce>();
  const auto* quantized = node.as<QuantizedProduct>();
  if (const auto* op = node.as<Transpose>()) {
    axes[0] = op->order[axis];
  } else if (node.as<Map>() != nullptr && !may_fail(node)) {
    return follow(0, axes.size()), axes;
  } else if (((node.as<Softmax>() != nullptr || node.as<Normalize>() != nullptr) && !is_last) ||
             (reduction != nullptr && !std::ranges::contains(reduction->axes, axis))) {
    axes[0] = axis;
  } else if (node.as<MatMul>() != nullptr && !is_last) {
    follow(0, axis == result.rank() - 2 ? 1 : 2);
  } else if (quantized != nullptr && quantized->windows.empty() && !is_last &&
             (quantized->block != 0 || node.inputs[0].type() == DataType::uint8)) {
    follow(0, 1);  // Dynamic quantization looks at all rows.
  } else if (node.as<Attention>() != nullptr && !node.as<Attention>()->longest && (axis == 0 || axis == 2)) {
    follow(0, axis == 0 ? 3 : 1);
  } else {
    return std::nullopt;
  }
  if (tape_of(node.operation) != nullptr) follow(first_tape_input(node.operation), axes.size());
  return axes;
}

bool runs_along(Value x, const Shape& shape, int axis) {
  const int rank = static_cast<int>(shape.size());
  return std::ranges::all_of(std::views::iota(0, rank),
                             [&](int i) { return aligned_size(x, rank, i) == (i == axis ? shape[i] : 1); });
}

bool same_but_for_units(const Shape& a, const Shape& b) {
  return std::ranges::equal(a | std::views::filter(is_not_unit), b | std::views::filter(is_not_unit));
}

bool only_broadcasts(Value value) {
  if (value.as<Expand>() == nullptr) return false;
  const Value x = value.input(0);
  for (int back = 1; back <= x.rank(); ++back) {
    if (x.size(-back) != 1 && x.size(-back) != value.size(-back)) return false;
  }
  return true;
}

std::optional<int64_t> start_of_range(Value value) {
  constexpr int64_t max_count = 1 << 16;
  const auto* op = value.as<Constant>();
  if (op == nullptr || !is_signed_integer(value.type())) return std::nullopt;
  const int64_t count = *value.count().constant();
  if (count == 0 || count > max_count) return std::nullopt;
  const ConstMemory bytes = op->weight->bytes();
  const int64_t start = integer_at(bytes.get(), value.type(), 0);
  if (start < -max_count || start > max_count) return std::nullopt;
  for (int64_t i = 1; i < count; ++i) {
    if (integer_at(bytes.get(), value.type(), i) != start + i) return std::nullopt;
  }
  return start;
}

bool is_finite_constant(Value value) {
  const auto* op = value.as<Constant>();
  if (op == nullptr || value.type() != DataType::float32) return false;
  const ConstMemory bytes = op->weight->bytes();
  const std::span elements(reinterpret_cast<const float*>(bytes.get()), *value.count().constant());
  return std::ranges::all_of(elements, [](float element) { return std::isfinite(element); });
}

Value reshaped(Value x, Shape shape) {
  return x.shape() == shape ? x : x.module().emit(Reshape{}, {x}, x.type(), std::move(shape));
}

Value expanded(Value x, Shape shape) {
  return x.shape() == shape ? x : x.module().emit(Expand{}, {x}, x.type(), std::move(shape));
}

Value reframed(Value x, const Shape& from, const Shape& to) {
  if (same_but_for_units(x.shape(), from)) return reshaped(x, to);
  const auto groups = group_axes(from, to);
  if (!groups) return {};
  Shape shape(to.size(), 1);
  for (const AxisGroup& group : *groups) {
    const auto varies = [&](int axis) { return aligned_size(x, static_cast<int>(from.size()), axis) != 1; };
    if (std::ranges::none_of(group.from, varies)) continue;
    if (!std::ranges::all_of(group.from, varies)) return {};
    for (const int axis : group.to) shape[axis] = to[axis];
  }
  return reshaped(x, std::move(shape));
}

}  // namespace supple::passes
