#include <algorithm>

#include "passes/passes.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;

/// For a Transpose of a Reshape that only merges axes: the Transpose of those axes themselves, which has its
/// elements in the same order.
Value transpose_unmerged(Value transposed) {
  const Value merged = transposed.input(0);
  if (merged.as<Reshape>() == nullptr) return {};
  const Value x = merged.input(0);
  const auto groups = group_axes(x.shape(), merged.shape());
  if (!groups || std::ranges::any_of(*groups, [](const AxisGroup& group) { return group.to.size() > 1; })) {
    return {};
  }
  Axes moved;
  for (const int axis : transposed.as<Transpose>()->order) {
    for (const AxisGroup& group : *groups) {
      if (group.to[0] == axis) moved.insert(moved.end(), group.from.begin(), group.from.end());
    }
  }
  Axes order;
  for (int axis = 0, next = 0; axis < x.rank(); ++axis)
    order.push_back(x.size(axis) == 1 ? axis : moved[next++]);
  return transpose(x, std::move(order));
}

Value simplify_reshape(Value value, Value x) {
  if (x.shape() == value.shape()) return x;
  if (x.as<Reshape>() != nullptr) return reshaped(x.input(0), value.shape());
  if (only_broadcasts(x)) {
    const Value small = reframed(x.input(0), x.shape(), value.shape());
    return small ? expanded(small, value.shape()) : Value();
  }
  const Value unmerged = x.as<Transpose>() != nullptr ? transpose_unmerged(x) : Value();
  return unmerged ? reshaped(unmerged, value.shape()) : Value();
}

Value simplify_transpose(Value value, Value x, Axes order) {
  if (const auto* inner = x.as<Transpose>()) {
    for (int& axis : order) axis = inner->order[axis];
    return transpose(x.input(0), std::move(order));
  }
  std::erase_if(order, [&](int axis) { return x.size(axis) == 1; });
  return std::ranges::is_sorted(order) ? reshaped(x, value.shape()) : Value();
}

Value simplify_expand(Value value, Value x) {
  if (x.as<Expand>() != nullptr) return expanded(x.input(0), value.shape());
  const bool repeats = !only_broadcasts(value) || !same_but_for_units(x.shape(), value.shape());
  return repeats ? Value() : reshaped(x, value.shape());
}

/// A slice that is one part of a Concat is that part.
Value simplify_slice(Value value, Value x, const Slice& op) {
  constexpr std::size_t max_parts = 16;  // Many slices of many parts would take quadratic time.
  const auto* joined = x.as<Concat>();
  if (joined == nullptr || joined->axis != op.axis || op.step != 1 ||
      x.producer()->inputs.size() > max_parts) {
    return {};
  }
  Dim start = 0;
  for (const Value part : x.producer()->inputs) {
    if (start == op.start && part.shape() == value.shape()) return part;
    start = start + part.size(op.axis);
  }
  return {};
}

}  // namespace

Value simplify_view(Value value, const Uses&) {
  if (!value.producer()->is_view()) return {};
  const Value x = value.input(0);
  if (x.as<Expand>() != nullptr && same_but_for_units(x.input(0).shape(), {})) {
    return expanded(reshaped(x.input(0), {}), value.shape());
  }
  if (const auto* op = value.as<Transpose>()) return simplify_transpose(value, x, op->order);
  if (const auto* op = value.as<Slice>()) return simplify_slice(value, x, *op);
  return value.as<Expand>() != nullptr ? simplify_expand(value, x) : simplify_reshape(value, x);
}

Value sink_broadcasts(Value value, const Uses&) {
  const Node& node = *value.producer();
  if (node.as<Map>() == nullptr || std::ranges::none_of(node.inputs, only_broadcasts)) return {};
  Values inputs = node.inputs;
  Shape shape(value.rank(), 1);
  for (Value& input : inputs) {
    if (only_broadcasts(input)) input = input.input(0);
    for (int axis = 0; axis < value.rank(); ++axis) {
      if (aligned_size(input, value.rank(), axis) != 1) shape[axis] = value.size(axis);
    }
  }
  // A broadcast to no elements at all hides a division by zero.
  if (may_fail(node) && shape != value.shape()) return {};
  return expanded(value.module().emit(node.operation, std::move(inputs), value.type(), shape), value.shape());
}

}  // namespace supple::passes
