#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.hpp"
#include "ir/build.hpp"

namespace supple::ir {
namespace {

using math::Formula;
using math::Reducer;

Value widened(Value x) {
  return x ? cast(x, x.type() == DataType::boolean ? DataType::int32 : math::compute_type(x.type())) : x;
}

void require_float32(Value x) {
  require<UnsupportedError>(math::compute_type(x.type()) == DataType::float32, "{} is not supported",
                            x.type());
}

void require_float(Value x) {
  require<ModelError>(is_float(x.type()) && x.rank() > 0,
                      "floats with at least one axis are needed, not {} {}", x.type(), to_string(x.shape()));
}

void require_same_type(Value a, Value b) {
  if (b) require<ModelError>(a.type() == b.type(), "the operands are {} and {}", a.type(), b.type());
}

/// The greatest or least of no elements is the far end of their own type, not of the wider one.
Value saturated(Value x, DataType type) {
  if (x.type() == type || is_float(type)) return x;
  const auto bound = [&](double far) { return cast(scalar(x.module(), type, far), x.type()); };
  constexpr double infinity = std::numeric_limits<double>::infinity();
  return apply(Formula::Clip, Values{x, bound(type == DataType::boolean ? 0 : -infinity), bound(infinity)});
}

Shape window_shape(Value x, Dim channels, const std::vector<Window>& windows, bool round_up) {
  require<ModelError>(x.rank() >= 3 && x.rank() == std::ssize(windows) + 2,
                      "a window of {} axes does not fit the shape {}", windows.size(), to_string(x.shape()));
  Shape shape{x.size(0), channels};
  for (const Window& window : windows) {
    shape.push_back(window_count(x.module(), x.shape()[shape.size()], window, round_up));
  }
  return shape;
}

}  // namespace

Value reduce(Value x, Reducer reducer, Axes axes) {
  std::ranges::sort(axes);
  require<ModelError>(std::ranges::adjacent_find(axes) == axes.end(), "an axis is named twice");
  if (axes.empty()) return x;
  Module& module = x.module();
  Shape shape = x.shape();
  for (const int axis : axes) shape[axis] = 1;
  const Value wide = widened(x);
  if (reducer >= Reducer::arg_max) {
    module.require(either(less(0, x.size(axes[0])), equal(product(shape), 0)),
                   "axis {} of {} is empty, so it has no extreme", {axes[0], x.shape()});
    return module.emit(Reduce{reducer, std::move(axes)}, {wide}, DataType::int64, std::move(shape));
  }
  const Value result = module.emit(Reduce{reducer, std::move(axes)}, {wide}, wide.type(), std::move(shape));
  return cast(reducer >= Reducer::max ? saturated(result, x.type()) : result, x.type());
}

Value mean(Value x, const Axes& axes) {
  Dim count = 1;
  for (const int axis : axes) count = count * x.size(axis);
  const Value sum = reduce(widened(x), Reducer::sum, axes);
  if (count == 1) return cast(sum, x.type());
  const Value terms = count.is_constant()
                          ? scalar(x.module(), sum.type(), static_cast<double>(*count.constant()))
                          : cast(literal(x.module(), {count}, Shape{}), sum.type());
  return cast(sum / terms, x.type());
}

Value blend(Value x, int axis, Value indices, Value weights) {
  Shape shape = x.shape();
  shape[axis] = indices.size(2);
  return x.module().emit(Blend{axis}, {x, indices, weights}, x.type(), std::move(shape));
}

Value accumulate(Value x, Accumulate how) {
  const Value wide = widened(x);
  return cast(x.module().emit(how, {wide}, wide.type(), x.shape()), x.type());
}

Value softmax(Value x, bool logarithm) {
  require_float(x);
  if (x.type() != DataType::float64) {
    return cast(x.module().emit(Softmax{logarithm}, {widened(x)}, DataType::float32, x.shape()), x.type());
  }
  const Axes last{x.rank() - 1};
  const Value shifted = x - reduce(x, Reducer::max, last);
  const Value powers = apply(Formula::Exp, {shifted});
  const Value total = reduce(powers, Reducer::sum, last);
  if (!logarithm) return powers / total;
  // Where one element outweighs all others, the total has rounded some of their weight away.
  const Value others = reduce(where(apply(Formula::Less, shifted, 0), powers, 0), Reducer::sum, last);
  const Value lost = where(apply(Formula::Less, total, 2), (others - (total - 1)) / total, 0);
  return shifted - (apply(Formula::Log, {total}) + lost);
}

Value normalize(Value x, Normalize how, Value scale, Value bias) {
  require_float(x);
  Value y = widened(x);
  scale = scale ? fit(cast(scale, y.type()), x.shape()) : scale;
  bias = bias ? fit(cast(bias, y.type()), x.shape()) : bias;
  if (y.type() == DataType::float64) {
    const Axes last{x.rank() - 1};
    if (how.center) y = y - mean(y, last);
    y = y / apply(Formula::Sqrt, {mean(y * y, last) + how.epsilon});
  } else {
    // The kernel takes factors that run along the last axis; any others are applied after it.
    const auto claim = [&](Value& factor) {
      const bool fits =
          factor && factor.rank() > 0 && factor.size(-1) == x.size(-1) && factor.count() == x.size(-1);
      return fits ? reshape(std::exchange(factor, {}), {x.size(-1)}) : Value();
    };
    const Value inner_scale = claim(scale);
    const Value inner_bias = scale ? Value() : claim(bias);
    y = x.module().emit(how, {y, inner_scale, inner_bias}, y.type(), x.shape());
  }
  if (scale) y = y * scale;
  return cast(bias ? y + bias : y, x.type());
}

Value matmul(Value a, Value b) {
  constexpr const char* message = "cannot multiply the matrices {} and {}";
  Module& module = a.module();
  require_same_type(a, b);
  require<ModelError>(a.type() != DataType::boolean, "cannot multiply matrices of bool");
  module.require(a.rank() > 0 && b.rank() > 0 ? 1 : 0, message, {a.shape(), b.shape()});
  if (b.rank() == 1) {
    const Value product = matmul(a, unsqueeze(b, 1));
    return squeeze(product, product.rank() - 1);
  }
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), b.rank() - 2);

  const Dim depth = module.unify(a.size(-1), b.size(-2), message, {a.shape(), b.shape()});
  const Shape batch = broadcast_shapes(module, {a.shape().begin(), a.shape().end() - 2},
                                       {b.shape().begin(), b.shape().end() - 2});
  const auto matrices = [&](Dim rows, Dim columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  const Value left = fit(widened(a), matrices(a.size(-2), depth));
  const Value right = fit(widened(b), matrices(depth, b.size(-1)));
  return cast(module.emit(MatMul{}, {left, right, {}}, left.type(), matrices(a.size(-2), b.size(-1))),
              a.type());
}

Shape scores_shape(const Node& attention) {
  const Value query = attention.inputs[0];
  if (const auto longest = attention.as<Attention>()->longest)
    return {attention.inputs.at(3).size(0) - 1, query.size(1), *longest, *longest};
  return {query.size(0), query.size(1), query.size(2), attention.inputs[1].size(2)};
}

Dim window_count(Module& module, Dim input, const Window& window, bool round_up) {
  module.require(less(0, min(window.size, min(window.stride, window.dilation))),
                 "a window's size, stride and dilation must be positive, not {}",
                 {Shape{window.size, window.stride, window.dilation}});
  module.require(less_equal(0, min(window.pad_before, window.pad_after)),
                 "padding cannot be negative, as in {}", {Shape{window.pad_before, window.pad_after}});
  const Dim reach = (window.size - 1) * window.dilation + 1;
  const Dim room = input + window.pad_before + window.pad_after - reach;
  Dim count = (round_up ? ceil_divide(room, window.stride) : room / window.stride) + 1;
  if (round_up) count = count - less_equal(input + window.pad_before, (count - 1) * window.stride);
  module.require(less_equal(0, count), "a window of {} does not fit an axis of {} with padding {}",
                 {reach, input, Shape{window.pad_before, window.pad_after}});
  return count;
}

Value conv(Value x, Value filter, Value bias, int64_t groups, std::vector<Window> windows) {
  constexpr const char* message = "the filter {} in {} groups does not fit the input {}";
  Module& module = x.module();
  if (x.type() != DataType::int32) require_float32(x);
  require_same_type(x, filter);
  require_same_type(x, bias);
  const std::vector<Detail> details{filter.shape(), groups, x.shape()};
  const bool ranks_fit = filter.rank() == x.rank() && x.rank() >= 3 && x.rank() == std::ssize(windows) + 2;
  module.require(ranks_fit && groups > 0 ? 1 : 0, message, details);
  module.unify(x.size(1), filter.size(1) * groups, message, details);
  module.require(equal(filter.size(0) % groups, 0), message, details);
  for (int axis = 2; axis < x.rank(); ++axis) windows[axis - 2].size = filter.size(axis);
  if (bias) bias = reshape(bias, {filter.size(0)});
  Shape shape = window_shape(x, filter.size(0), windows, false);
  if (x.type() == DataType::int32) {
    const Value sums = module.emit(Conv{groups, std::move(windows), {}}, {x, filter, {}}, x.type(), shape);
    Shape channels(x.rank() - 1, 1);
    channels[0] = shape[1];
    return bias ? sums + reshape(bias, channels) : sums;
  }
  return cast(module.emit(Conv{groups, std::move(windows), {}}, {widened(x), widened(filter), widened(bias)},
                          DataType::float32, std::move(shape)),
              x.type());
}

Value pool(Value x, math::Pooling pooling, std::vector<Window> windows, bool round_up) {
  require_float32(x);
  Shape shape = window_shape(x, x.rank() > 1 ? x.size(1) : 0, windows, round_up);
  return cast(x.module().emit(Pool{pooling, std::move(windows)}, {widened(x)}, DataType::float32, shape),
              x.type());
}

}  // namespace supple::ir
