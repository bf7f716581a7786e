#include "ops/common.hpp"

#include <algorithm>
#include <numeric>

#include "base/memory.hpp"

namespace supple::ops {

using namespace ir;

ListArgument::ListArgument(Attributes& attributes, const char* name, int input, int since)
    : name_(name), input_(input) {
  if (attributes.opset() >= since) return;
  require<ModelError>(attributes.input_count() <= input, "{} is an attribute before opset {}, not an input",
                      name, since);
  attribute_ = attributes.integers(name);
}

Value ListArgument::find(const Call& call) const {
  return attribute_ ? literal(call.module, {attribute_->begin(), attribute_->end()}) : call[input_];
}

Value ListArgument::get(const Call& call) const {
  const Value list = find(call);
  require<ModelError>(static_cast<bool>(list), "{} is missing", name_);
  return list;
}

namespace {

Value checked_list(Value list) {
  if (!is_integer(list.type()) || list.rank() > 1) {
    fail<ModelError>("a vector of integers is needed, not {} {}", list.type(), to_string(list.shape()));
  }
  return list;
}

}  // namespace

Shape read_list(Value list) { return list.module().read(checked_list(list)); }

Shape read_sizes(Value list) {
  const Shape shape = read_list(list);
  for (const Dim size : shape) {
    // A copy of a long list for each of its entries would fill the memory.
    const Detail shown = shape.size() <= max_rank ? Detail(shape) : Detail(size);
    list.module().require(less_equal(0, size), "sizes cannot be negative, as in {}", {shown});
  }
  return shape;
}

Axes resolve_axes(std::span<const int64_t> axes, int rank) {
  Axes resolved;
  for (const int64_t axis : axes) {
    const int next = resolve_axis(axis, rank);
    require<ModelError>(!std::ranges::contains(resolved, next), "axis {} is named twice", next);
    resolved.push_back(next);
  }
  return resolved;
}

Axes read_axes(Value list, int rank) {
  return resolve_axes(list.module().integers(checked_list(list)), rank);
}

Value as_scalar(Value x, const char* name) {
  x.module().require(equal(x.count(), 1), fmt::format("{} must be one value, not of shape {{}}", name),
                     {x.shape()});
  return reshape(x, {});
}

void require_rank(Value x, int rank, const char* name) {
  if (x.rank() == rank) return;
  fail<ModelError>("{} has the shape {}, but needs {} dimensions", name, to_string(x.shape()), rank);
}

void require_rank_at_least(Value x, int rank, const char* name) {
  if (x.rank() >= rank) return;
  fail<ModelError>("{} has the shape {}, but needs at least {} dimensions", name, to_string(x.shape()), rank);
}

void require_type(Value x, DataType type, const char* name) {
  if (x) require<ModelError>(x.type() == type, "{} is {}, but must be {}", name, x.type(), type);
}

Value with_shape(Value x, const Shape& shape, const char* name) {
  const std::string message = fmt::format("{} has the shape {{}}, but needs {{}}", name);
  x.module().require(x.rank() == std::ssize(shape) ? 1 : 0, message, {x.shape(), shape});
  for (int axis = 0; axis < x.rank(); ++axis) {
    x.module().unify(x.size(axis), shape[axis], message, {x.shape(), shape});
  }
  return x.shape() == shape ? x : x.module().emit(Expand{}, {x}, x.type(), shape);
}

void require_indices_inside(Value indices, Value data, int indexed) {
  require_rank(indices, data.rank(), "indices");
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (axis == indexed) continue;
    data.module().require(less_equal(indices.size(axis), data.size(axis)),
                          "the indices {} reach past the data {}", {indices.shape(), data.shape()});
  }
}

void require_within(Value x, Dim low, Dim high, const char* name) {
  require<ModelError>(is_integer(x.type()), "{} is {}, but must hold integers", name, x.type());
  Module& module = x.module();
  const Value all = reshape(cast(x, DataType::int64), {x.count()});
  const Shape ends = module.read(concat({reduce(all, Reducer::min, {0}), reduce(all, Reducer::max, {0})}, 0));
  const std::string message = fmt::format("{} holds {{}}, which is not in [{{}}, {{}}]", name);
  module.require(less_equal(low, ends[0]), message, {ends[0], low, high});
  module.require(less_equal(ends[1], high), message, {ends[1], low, high});
}

Value widen(Value x) { return cast(x, math::compute_type(x.type())); }

Value widen_floats(Value x) {
  require<ModelError>(is_float(x.type()), "floats are needed, not {}", x.type());
  return widen(x);
}

Value widen_to_floats(Value x) { return is_integer(x.type()) ? cast(x, DataType::float64) : widen_floats(x); }

Value saturate(Value x, DataType type) {
  if (math::compute_type(type) == type || is_float(type)) return cast(x, type);
  x = cast(x, math::compute_type(type));
  const auto end = [&](double far) { return cast(scalar(x.module(), type, far), x.type()); };
  return cast(clip(x, end(-infinity), end(infinity)), type);
}

Value as_category(Value x) {
  return cast(is_float(x.type()) ? where(apply(Formula::IsNaN, x), -infinity, x) : x, DataType::int64);
}

Axes axis_range(int first, int end) {
  Axes axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape sizes(Value x, int first, int end) { return {x.shape().begin() + first, x.shape().begin() + end}; }
Shape sizes(Value x, int first) { return sizes(x, first, x.rank()); }

Shape with_size(Value x, int axis, Dim size) {
  Shape shape = x.shape();
  shape[axis] = size;
  return shape;
}

Shape join(std::initializer_list<Shape> parts) {
  Shape shape;
  for (const Shape& part : parts) shape.insert(shape.end(), part.begin(), part.end());
  return shape;
}

Dim ceil_log2(Dim size) {
  Dim doublings = 0;
  for (int64_t power = 1; power < max_size; power *= 2) doublings = doublings + less(power, size);
  return doublings;
}

Value flatten_from(Value x, int first) {
  return reshape(x, join({sizes(x, 0, first), {product(sizes(x, first))}}));
}

Value split_axis(Value x, int axis, Dim outer, Dim inner) {
  x.module().require(equal(x.size(axis), outer * inner), "axis {} of {} does not divide into {} equal parts",
                     {axis, x.shape(), outer});
  return reshape(x, join({sizes(x, 0, axis), {outer, inner}, sizes(x, axis + 1)}));
}

Value merge_axes(Value x, int axis) {
  return reshape(x, join({sizes(x, 0, axis), {x.size(axis) * x.size(axis + 1)}, sizes(x, axis + 2)}));
}

Value repeat_each(Value x, int axis, Dim times) {
  if (times == 1) return x;
  x = unsqueeze(x, axis + 1);
  return merge_axes(expand(x, with_size(x, axis + 1, times)), axis);
}

Value drop_axes(Value x, const Axes& axes) {
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!std::ranges::contains(axes, axis)) {
      shape.push_back(x.size(axis));
    } else {
      x.module().unify(x.size(axis), 1, "cannot squeeze axis {} of {}", {axis, x.shape()});
    }
  }
  return shape == x.shape() ? x : x.module().emit(Reshape{}, {x}, x.type(), shape);
}

Value along(Value vector, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = vector.count();
  return reshape(vector, shape);
}

Value reverse(Value x, int axis) { return slice(x, axis, x.size(axis) - 1, x.size(axis), -1); }
Value transpose_matrices(Value x) { return move_axis(x, x.rank() - 1, x.rank() - 2); }

Value number(Module& module, Dim value, DataType type) {
  return cast(literal(module, {value}, Shape{}), type);
}

Value positions(Module& module, Dim count, int axis, int rank) {
  return along(iota(module, count), axis, rank);
}

Value diagonals(Module& module, Dim rows, Dim columns) {
  return iota(module, columns) - positions(module, rows, 0, 2);
}

Value filled(Module& module, DataType type, double value, const Shape& shape) {
  return expand(scalar(module, type, value), shape);
}

Value gather_along(Value data, Value indices, int axis, const Shape& shape) {
  Axes sources = axis_range(0, data.rank());
  sources[axis] = Gather::indexed;
  return gather(data, sources, {indices}, shape);
}

Values for_each_step(Module& module, Dim steps, const Values& states,
                     const std::function<Trip(Value, const Values&)>& body) {
  if (steps != 1) {
    // A body that cannot be built would leave no stacks. Building it here throws the reason.
    Values results = loop(module, steps, states, body);
    if (results.empty() || !results[0].producer()->graphs[0].fails) return results;
  }
  Trip only = body(number(module, 0), states);
  for (const Value element : only.elements) only.states.push_back(unsqueeze(element, 0));
  return only.states;
}

Value clip(Value x, Operand low, Operand high) {
  const auto bound = [&](Operand b) { return b.value ? b.value : scalar(x.module(), x.type(), b.number); };
  return ir::apply(Formula::Clip, Values{x, bound(low), bound(high)});
}

Value scaled(Value x, double factor) { return factor == 1 ? x : x * factor; }

}  // namespace supple::ops
