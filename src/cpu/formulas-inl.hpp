// The formulas for the target being compiled: on float32 vectors, and on single elements of the other types.
// Include this after <hwy/foreach_target.h>.

#if defined(SUPPLE_CPU_FORMULAS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SUPPLE_CPU_FORMULAS_INL
#undef SUPPLE_CPU_FORMULAS_INL
#else
#define SUPPLE_CPU_FORMULAS_INL
#endif

#include <cmath>
#include <numbers>
#include <type_traits>

#include "base/error.hpp"
#include "cpu/functions-inl.hpp"
#include "math/elements.hpp"
#include "math/formulas.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {

using std::abs, std::copysign, std::ceil, std::floor, std::rint, std::fmod, std::sqrt, std::pow;
using std::exp, std::expm1, std::log, std::log1p, std::sin, std::cos, std::atan, std::tanh, std::erf;

template <class T>
concept Scalar = std::is_arithmetic_v<T>;

template <class V>
HWY_INLINE V splat(auto constant) {
  if constexpr (Scalar<V>) {
    return static_cast<V>(constant);
  } else {
    return broadcast(static_cast<float>(constant));
  }
}

template <Scalar T>
HWY_INLINE T select(bool condition, T a, T b) {
  return condition ? a : b;
}

HWY_INLINE bool is_nan(Scalar auto x) { return x != x; }  // NOLINT(misc-redundant-expression)
HWY_INLINE auto at_least(Scalar auto x, Scalar auto low) { return x < low ? low : x; }
HWY_INLINE auto at_most(Scalar auto x, Scalar auto high) { return high < x ? high : x; }
HWY_INLINE double normal_cdf(double x) { return std::erfc(x / -std::numbers::sqrt2) / 2; }

HWY_INLINE auto checked_divisor(math::Integer auto y) {
  if (y == 0) fail<RunError>("integer division by zero");
  return y;
}

#include "math/formulas-inl.hpp"

/// The struct that defines a row of `SUPPLE_FORMULAS`.
template <math::Formula>
struct Definition;
#define SUPPLE_DEFINITION(Name, ...) \
  template <>                        \
  struct Definition<math::Formula::Name> : formula::Name {};
SUPPLE_FORMULAS(SUPPLE_DEFINITION)
#undef SUPPLE_DEFINITION

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
