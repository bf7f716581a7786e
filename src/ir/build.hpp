#pragma once

// Adds operations to a module. Each shape rule is here, once, over symbolic sizes.
//
// These take any element type that makes sense, and widen around the types that kernels lack. Axes are in
// range and not negative. What can never be right throws `ModelError`; what depends on the run becomes a
// `Require`.

#include <functional>

#include "ir/module.hpp"

namespace supple::ir {

// Sources.

Value constant(Module& module, const Tensor& tensor);
/// A constant with no axes.
Value scalar(Module& module, DataType type, double value);
/// An int64 tensor with the given elements: a vector, unless a shape is given.
Value literal(Module& module, std::vector<Dim> elements, std::optional<Shape> shape = std::nullopt);
/// The int64 vector 0, 1, ..., count - 1.
Value iota(Module& module, Dim count);
/// `type` is float32 or float64.
Value random(Module& module, DataType type, Shape shape, Random how);

/// The element of a constant that has one, or of a view of such.
std::optional<double> scalar_value(Value value);

// Views and data movement.

Value reshape(Value x, Shape shape);
Value unsqueeze(Value x, int axis);
/// The axis must have size 1.
Value squeeze(Value x, int axis);
/// Broadcasts `x` to `shape`, and not the other way round.
Value expand(Value x, const Shape& shape);
Value transpose(Value x, Axes order);
/// Transposes so that axis `from` comes to be at `to`.
Value move_axis(Value x, int from, int to);
/// The caller makes sure that `count` is not negative, and that all positions lie inside `x`.
Value slice(Value x, int axis, Dim start, Dim count, int64_t step = 1);
Value concat(Values parts, int axis);
/// See `Gather`. Along each axis that is not indexed, the data is at least as long as `shape`.
Value gather(Value data, Axes sources, Values indices, const Shape& shape);
/// Replaces `axis` of `data` by the axes of `indices`, as ONNX's Gather does.
Value take(Value data, Value indices, int axis);
/// See `Scatter`. Along each axis that is not indexed, the data is at least as long as the updates.
Value scatter(Value data, Value updates, const Values& indices, Scatter how);
/// As `fit`, for what must be int32 or int64.
Value fit_indices(Value indices, const Shape& shape);

// Finding positions.

/// See `Locate`. The host reads the count, unless `mask` is constant.
Value locate(Value mask);
/// Over the last axis.
Value top(Value x, Dim count, Top how);
/// See `Search`. Both are float64 matrices with the same rows, and `totals` has at least one column.
Value search(Value totals, Value fractions);

// Elementwise work, with NumPy's broadcasting.

Shape broadcast_shapes(Module& module, const Shape& a, const Shape& b);
/// `x` as an input that broadcasts to `shape`: itself where that can be proved, and otherwise expanded.
Value fit(Value x, const Shape& shape);
Value cast(Value x, DataType type);
Value apply(math::Formula formula, Values operands);

/// An operand of arithmetic: a value, or a number that takes the other operand's type.
struct Operand {
  Operand(Value value) : value(value) {}      // NOLINT(google-explicit-constructor)
  Operand(double number) : number(number) {}  // NOLINT(google-explicit-constructor)
  Value value;
  double number = 0;
};

Value apply(math::Formula formula, Operand a, Operand b);
inline Value operator+(Operand a, Operand b) { return apply(math::Formula::Add, a, b); }
inline Value operator-(Operand a, Operand b) { return apply(math::Formula::Sub, a, b); }
inline Value operator*(Operand a, Operand b) { return apply(math::Formula::Mul, a, b); }
inline Value operator/(Operand a, Operand b) { return apply(math::Formula::Div, a, b); }
Value where(Value condition, Operand if_true, Operand if_false);

// Reductions and heavy work.

/// The axes stay, with size 1.
Value reduce(Value x, math::Reducer reducer, Axes axes);
/// A sum divided by the number of its terms.
Value mean(Value x, const Axes& axes);
/// See `Blend`. `x` is float32 or float64, and so are the weights.
Value blend(Value x, int axis, Value indices, Value weights);
Value accumulate(Value x, Accumulate how);
/// Over the last axis.
Value softmax(Value x, bool logarithm = false);
/// Over the last axis. `scale` and `bias` may be null, and otherwise broadcast to `x`.
Value normalize(Value x, Normalize how, Value scale, Value bias);
/// As NumPy's.
Value matmul(Value a, Value b);
/// What the operands of an Attention's tape broadcast to.
Shape scores_shape(const Node& attention);
/// How many times a window fits along an axis. With `round_up`, a last window may reach past the padding if
/// it starts before the input's end.
Dim window_count(Module& module, Dim input, const Window& window, bool round_up = false);
/// For the types that are computed in float32, and int32. The windows' sizes are taken from the filter.
Value conv(Value x, Value filter, Value bias, int64_t groups, std::vector<Window> windows);
/// For the types that are computed in float32.
Value pool(Value x, math::Pooling pooling, std::vector<Window> windows, bool round_up);

// Control flow. The callbacks may be called more than once, and add their nodes to a nested graph.

/// The results of branch number `choice`, or of the last if there is no such branch.
Values branch(Module& module, Dim choice, const std::vector<std::function<Values()>>& branches);

struct Trip {
  Values states;
  Values elements;    ///< Stacked along a new first axis.
  Dim continues = 1;  ///< Whether there may be another trip.
};

/// What a file says of a value. It counts only where no run can tell: for the stacks of a loop with no trips.
struct Declared {
  DataType type = DataType::float32;
  std::vector<int64_t> shape;  ///< 0 for a size that is not fixed.
};

/// Runs `body` up to `trips` times, with the trip's number as an int64 scalar. Gives the last states, then
/// the stacks. A loop that may hold other loops needs an `identity` that is its own.
Values loop(Module& module, Dim trips, Values states, const std::function<Trip(Value, const Values&)>& body,
            std::span<const Declared> elements = {}, const void* identity = nullptr);

}  // namespace supple::ir
