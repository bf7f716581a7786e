#pragma once

namespace supple::math {

/// The chance that a standard normal value is above `x`, to float32's absolute precision: 2 to the power of a
/// polynomial in `x` from 0 to `end`, and 0 past that.
struct NormalTail {
  static constexpr int degree = 9;
  float end = 6;
  float log2[degree + 1] = {-1.0F,          -1.1511145F,     -0.45912287F,   -0.052750647F,   0.0074067055F,
                            -0.0003723579F, -0.00010334634F, 2.6395348e-05F, -2.5918753e-06F, 9.871967e-08F};
};

}  // namespace supple::math
