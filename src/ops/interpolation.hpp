#pragma once

// What Resize, GridSample and DeformConv share.

#include "ops/common.hpp"

namespace supple::ops {

/// The weight of a sample at `distance`, which is not negative, under linear interpolation.
inline ir::Value linear_weight(ir::Value distance) {
  return apply(Formula::Relu, ir::operator-(1, distance));
}

/// Likewise under the cubic convolution of Keys, whose slope at 1 is `a`.
inline ir::Value cubic_weight(ir::Value distance, double a) {
  const ir::Value d = distance;
  const ir::Value inner = (d * (a + 2) - (a + 3)) * d * d + 1;
  const ir::Value outer = (((d - 5) * d + 8) * d - 4) * a;
  return where(is_at_most(d, 1), inner, where(is_less(d, 2), outer, 0));
}

/// `x` in a float type that holds its elements.
inline ir::Value for_interpolation(ir::Value x) {
  require<ModelError>(x.type() != DataType::boolean, "cannot interpolate between bool elements");
  return size_of(x.type()) <= 2 ? cast(x, DataType::float32) : widen_to_floats(x);
}

/// The samples along one axis, for every point. They lie along the axis of the channels.
struct Taps {
  ir::Value index;
  ir::Value weight;  ///< Null for a single sample, of weight 1.
  ir::Value inside;  ///< Null unless what is outside counts as zero.
};

/// At each position of `shape`, the weighted sum over every choice of one tap for each of the last axes of
/// `x`. Its other axes are the first of `shape`, and the last of those is the channels'.
ir::Value sample(ir::Value x, const std::vector<Taps>& axes, const ir::Shape& shape);

}  // namespace supple::ops
