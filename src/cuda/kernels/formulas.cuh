#pragma once

// The formulas, on single elements.

#include "cuda/kernels/basics.cuh"
#include "math/normal_tail.hpp"

namespace supple::cuda {

using ::abs, ::copysign, ::ceil, ::floor, ::rint, ::fmod, ::sqrt, ::pow;
using ::exp, ::expm1, ::log, ::log1p, ::sin, ::cos, ::atan, ::tanh, ::erf;

template <class V>
V splat(auto constant) {
  return static_cast<V>(constant);
}

template <class T>
T select(bool condition, T a, T b) {
  return condition ? a : b;
}

bool is_nan(auto x) { return x != x; }
auto at_least(auto x, auto low) { return x < low ? low : x; }
auto at_most(auto x, auto high) { return high < x ? high : x; }
inline float normal_cdf(float x) {
  constexpr math::NormalTail fit;
  const float size = fabsf(x);
  float exponent = fit.log2[fit.degree];
#pragma unroll
  for (int i = fit.degree - 1; i >= 0; --i) exponent = fmaf(exponent, size, fit.log2[i]);
  const float tail = fit.end < size ? 0 : quick_exp2(exponent);
  return x < 0 ? tail : 1 - tail;
}

inline double normal_cdf(double x) { return normcdf(x); }

/// A tape reports the zero itself, since it knows the run.
auto checked_divisor(math::Integer auto y) { return y == 0 ? 1 : y; }

#include "math/formulas-inl.hpp"

}  // namespace supple::cuda
