#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include <supple/half.hpp>

#include "base/elements.hpp"
#include "base/error.hpp"
#include "ir/build.hpp"
#include "math/elements.hpp"

namespace supple::ir {
namespace {

template <class T>
T narrow(double value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return to_float16(static_cast<float>(value));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return to_bfloat16(static_cast<float>(value));
  } else if constexpr (math::is_narrow_element<T>) {
    constexpr DataType type = data_type_of<T>;
    return math::convert<T>(is_narrow_float(type) ? value
                                                  : std::clamp(value, least_of(type), largest_of(type)));
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    using Limits = std::numeric_limits<T>;
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
    return value > static_cast<double>(Limits::min()) ? static_cast<T>(value) : Limits::min();
  } else {
    return static_cast<T>(value);
  }
}

/// Gives `x` the sizes of `shape`, which are known to be equal to its own though spelt differently.
Value respell(Value x, const Shape& shape) {
  return x.shape() == shape ? x : x.module().emit(Expand{}, {x}, x.type(), shape);
}

}  // namespace

Value constant(Module& module, const Tensor& tensor) {
  return module.emit(Constant{module.host().intern(tensor)}, {}, tensor.type(),
                     Shape(tensor.shape().begin(), tensor.shape().end()));
}

Value scalar(Module& module, DataType type, double value) {
  // The null handle is the empty string.
  require<ModelError>(!holds_handles(type) || (type == DataType::string && value == 0),
                      "numbers are needed, not {}", type);
  return visit_type(type, [&]<class T>(T) {
    T element = narrow<T>(value);
    return constant(module, Tensor(type, {}, &element));
  });
}

Value literal(Module& module, std::vector<Dim> elements, std::optional<Shape> shape) {
  if (!shape) shape = Shape{std::ssize(elements)};
  if (const auto values = constants(elements)) {
    return constant(module, Tensor::view(*values, constants(*shape).value()));
  }
  return module.emit(Literal{std::move(elements)}, {}, DataType::int64, *std::move(shape));
}

Value iota(Module& module, Dim count) { return module.emit(Iota{}, {}, DataType::int64, {count}); }

std::optional<double> scalar_value(Value value) {
  if (value.depends() == Depends::data || holds_handles(value.type())) return std::nullopt;
  while (value.producer() != nullptr && value.producer()->is_view()) value = value.input(0);
  const auto* op = value.as<Constant>();
  if (op == nullptr || value.count() != 1) return std::nullopt;
  return number_at(op->weight->bytes().get(), value.type(), 0);
}

Value reshape(Value x, Shape shape) {
  if (x.shape() == shape) return x;
  x.module().require(equal(x.count(), product(shape)), "cannot reshape {} to {}", {x.shape(), shape});
  return x.module().emit(Reshape{}, {x}, x.type(), std::move(shape));
}

Value unsqueeze(Value x, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, 1);
  return x.module().emit(Reshape{}, {x}, x.type(), std::move(shape));
}

Value squeeze(Value x, int axis) {
  x.module().unify(x.size(axis), 1, "cannot squeeze axis {} of {}", {axis, x.shape()});
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  return x.module().emit(Reshape{}, {x}, x.type(), std::move(shape));
}

Value expand(Value x, const Shape& shape) {
  constexpr const char* message = "cannot broadcast {} to {}";
  Module& module = x.module();
  module.require(x.rank() <= std::ssize(shape) ? 1 : 0, message, {x.shape(), shape});
  for (int back = 1; back <= x.rank(); ++back) {
    const Dim size = x.size(-back);
    const Dim same = equal(size, shape[shape.size() - back]);
    if (size != 1 && !module.assume(same)) {
      module.require(either(same, equal(size, 1)), message, {x.shape(), shape});
    }
  }
  return respell(x, shape);
}

Value transpose(Value x, Axes order) {
  Axes sorted = order;
  std::ranges::sort(sorted);
  Axes identity(x.rank());
  std::iota(identity.begin(), identity.end(), 0);
  if (sorted != identity) {
    fail<ModelError>("{} is not an order of the axes of {}", to_string(Shape(order.begin(), order.end())),
                     to_string(x.shape()));
  }
  if (order == identity) return x;
  Shape shape;
  for (const int axis : order) shape.push_back(x.size(axis));
  return x.module().emit(Transpose{std::move(order)}, {x}, x.type(), std::move(shape));
}

Value move_axis(Value x, int from, int to) {
  Axes order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != from) order.push_back(axis);
  }
  order.insert(order.begin() + to, from);
  return transpose(x, std::move(order));
}

Value slice(Value x, int axis, Dim start, Dim count, int64_t step) {
  // Only a slice of two elements or more ever takes a step, and no axis is longer than `max_size`.
  if (count.range().high <= 1 || step > max_size || step < -max_size) step = 1;
  if (start == 0 && count == x.size(axis) && step == 1) return x;
  Shape shape = x.shape();
  shape[axis] = count;
  return x.module().emit(Slice{axis, count == 0 ? 0 : start, step}, {x}, x.type(), std::move(shape));
}

Value concat(Values parts, int axis) {
  constexpr const char* message = "cannot concatenate {} and {} along axis {}";
  const Value first = parts.at(0);
  Module& module = first.module();
  Shape shape = first.shape();
  for (const Value part : std::span(parts).subspan(1)) {
    require<ModelError>(part.type() == first.type(), "cannot concatenate {} and {}", first.type(),
                        part.type());
    const std::vector<Detail> details{first.shape(), part.shape(), axis};
    module.require(part.rank() == first.rank() ? 1 : 0, message, details);
    for (int i = 0; i < first.rank(); ++i) {
      shape[i] = i == axis ? shape[i] + part.size(i) : module.unify(shape[i], part.size(i), message, details);
    }
  }
  for (Value& part : parts) {
    Shape own = shape;
    own[axis] = part.size(axis);
    part = respell(part, own);
  }
  const Value any = parts[0];
  std::erase_if(parts, [&](Value part) { return part.size(axis) == 0; });
  if (parts.size() <= 1) return parts.empty() ? any : parts[0];
  return module.emit(Concat{axis}, std::move(parts), first.type(), std::move(shape));
}

Value fit_indices(Value indices, const Shape& shape) {
  require<ModelError>(indices.type() == DataType::int32 || indices.type() == DataType::int64,
                      "indices must be int32 or int64, not {}", indices.type());
  return fit(indices, shape);
}

Value gather(Value data, Axes sources, Values indices, const Shape& shape) {
  for (Value& index : indices) index = fit_indices(index, shape);
  indices.insert(indices.begin(), data);
  return data.module().emit(Gather{std::move(sources)}, std::move(indices), data.type(), shape);
}

Value take(Value data, Value indices, int axis) {
  Shape shape = data.shape();
  shape.erase(shape.begin() + axis);
  shape.insert(shape.begin() + axis, indices.shape().begin(), indices.shape().end());

  // One fixed index is a view.
  if (indices.count() == 1 && indices.depends() != Depends::data && is_signed_integer(indices.type())) {
    Module& module = data.module();
    const auto known = module.contents(indices);
    if (known && ((*known)[0].range().high < 0 || module.assume(less_equal(0, (*known)[0])))) {
      const Dim index = (*known)[0];
      const Dim position = index.range().high < 0 ? index + data.size(axis) : index;
      module.require(both(less_equal(0, position), less(position, data.size(axis))),
                     "index {} is out of range for an axis of size {}", {index, data.size(axis)});
      return reshape(slice(data, axis, position, 1), shape);
    }
  }

  Axes sources;
  for (int i = 0; i < data.rank(); ++i) {
    sources.push_back(i < axis ? i : i == axis ? Gather::indexed : i - 1 + indices.rank());
  }
  Shape aligned = indices.shape();
  aligned.resize(shape.size() - axis, 1);
  return gather(data, std::move(sources), {reshape(indices, aligned)}, shape);
}

}  // namespace supple::ir
