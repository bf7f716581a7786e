#include "passes/tokens.hpp"

#include <numeric>

#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;
using math::Formula;

Axes every_axis(int rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// A vector or a matrix, with its axes at these places among others of size 1.
Value laid_along(Value x, int rank, std::initializer_list<int> axes) {
  Shape shape(rank, 1);
  for (int i = 0; const int axis : axes) {
    if (axis != TokenAxes::absent) shape[axis] = shape[axis] * x.size(i);
    ++i;
  }
  return reshaped(x, std::move(shape));
}

}  // namespace

Packing::Packing(Value keep) : batch_(keep.size(0)), positions_(keep.size(1)) {
  Module& module = keep.module();
  const Value places = locate(keep);
  count_ = places.size(1);
  sequence_ = reshaped(slice(places, 0, 0, 1), {count_});
  position_ = reshaped(slice(places, 0, 1, 1), {count_});

  const Value ones = cast(keep, DataType::int64);
  const Value totals = accumulate(reshaped(ones, {keep.count()}), {math::Reducer::sum});
  const Value lengths = reshaped(reduce(ones, math::Reducer::sum, {1}), {batch_});
  starts_ = accumulate(concat({literal(module, {0}), lengths}, 0), {math::Reducer::sum});
  const Value first = reshaped(slice(starts_, 0, 0, batch_), {batch_, 1});
  // A token that is left out reads as one of its own sequence, so that no NaN crosses into another.
  slot_ = apply(Formula::Max, reshaped(totals - 1, keep.shape()), first);
  const Value nth = first + iota(module, positions_);
  closed_ = take(position_, apply(Formula::Min, nth, literal(module, {count_ - 1})), 0);
}

Shape Packing::packed_shape(Shape shape, TokenAxes axes) const {
  if (axes.batch != TokenAxes::absent) shape[axes.batch] = 1;
  shape[axes.position] = count_;
  return shape;
}

Value Packing::pack(Value x, TokenAxes axes) const {
  Axes sources = every_axis(x.rank());
  Values indices;
  const auto index = [&](int axis, Value values) {
    if (axis == TokenAxes::absent || x.size(axis) == 1) return;
    sources[axis] = Gather::indexed;
    indices.push_back(laid_along(values, x.rank(), {axes.position}));
  };
  if (axes.batch == axes.position) {
    index(axes.position, sequence_ * literal(x.module(), {positions_}) + position_);
  } else {
    Shape shape = x.shape();
    shape[axes.position] = positions_;
    x = expanded(x, std::move(shape));
    index(axes.batch, sequence_);
    index(axes.position, position_);
  }
  return gather(x, std::move(sources), std::move(indices), packed_shape(x.shape(), axes));
}

Value Packing::unpack(Value packed, TokenAxes axes, const Shape& shape) const {
  Axes sources = every_axis(packed.rank());
  sources[axes.position] = Gather::indexed;
  if (axes.batch != TokenAxes::absent && axes.batch != axes.position) {
    packed = squeeze(packed, axes.batch);
    sources.erase(sources.begin() + axes.batch);
  }
  return gather(packed, std::move(sources),
                {laid_along(slot_, static_cast<int>(shape.size()), {axes.batch, axes.position})}, shape);
}

Value Packing::closed_up(Value x) const {
  constexpr int rank = 4;
  Shape shape(rank - x.rank(), 1);
  shape.insert(shape.end(), x.shape().begin(), x.shape().end());
  if (shape[2] == 1 && shape[3] == 1) return x;
  Axes sources = every_axis(rank);
  Values indices;
  for (const int axis : {2, 3}) {
    if (shape[axis] == 1) continue;
    sources[axis] = Gather::indexed;
    indices.push_back(laid_along(closed_, rank, {0, axis}));
  }
  shape[0] = batch_;
  return gather(expanded(x, shape), std::move(sources), std::move(indices), shape);
}

}  // namespace supple::passes
