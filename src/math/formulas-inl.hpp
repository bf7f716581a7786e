// The formulas of SUPPLE_FORMULAS, for every device.
//
// A device includes math/elements.hpp, and then this file inside a namespace where it has declared the
// vocabulary, so that the formulas are compiled with its instructions. `V` is an element or a vector of them.
//
//   For all types   + - * / < <= ==, splat<V>(constant), select(condition, a, b)
//   For numbers     at_least(x, low) and at_most(x, high), which keep a NaN in x; is_nan
//   For integers    checked_divisor(y), which reports a 0 as an error and never returns one
//   For floats      unary -, abs, copysign, ceil, floor, rint, fmod, sqrt, pow, exp, expm1, log, log1p,
//                   sin, cos, atan, tanh, erf, normal_cdf

namespace formula {

using math::Integer;
using math::SignedInteger;

/// Integer arithmetic goes through this type, where overflow is defined and wraps.
using Wrapping = std::uint64_t;

struct Add {
  auto operator()(auto x, auto y) const { return x + y; }
  template <Integer V>
  V operator()(V x, V y) const {
    return Wrapping(x) + Wrapping(y);
  }
};

struct Sub {
  auto operator()(auto x, auto y) const { return x - y; }
  template <Integer V>
  V operator()(V x, V y) const {
    return Wrapping(x) - Wrapping(y);
  }
};

struct Mul {
  auto operator()(auto x, auto y) const { return x * y; }
  template <Integer V>
  V operator()(V x, V y) const {
    return Wrapping(x) * Wrapping(y);
  }
};

struct Neg {
  auto operator()(auto x) const { return -x; }
  template <Integer V>
  V operator()(V x) const {
    return -Wrapping(x);
  }
};

struct Abs {
  auto operator()(auto x) const { return abs(x); }
  template <Integer V>
  V operator()(V x) const {
    return x < splat<V>(0) ? Neg()(x) : x;
  }
};

struct Div {
  auto operator()(auto x, auto y) const { return x / y; }
  template <Integer V>
  V operator()(V x, V y) const {
    return SignedInteger<V> && y == V(-1) ? Neg()(x) : x / checked_divisor(y);
  }
};

struct Remainder {
  auto operator()(auto x, auto y) const { return fmod(x, y); }
  template <Integer V>
  V operator()(V x, V y) const {
    return SignedInteger<V> && y == V(-1) ? 0 : x % checked_divisor(y);
  }
};

struct Mod {
  template <class V>
  V operator()(V x, V y) const {
    const V zero = splat<V>(0);
    const V rest = Remainder()(x, y);
    const V moved = Add()(rest, y);
    const V result = select(y < zero, select(zero < rest, moved, rest), select(rest < zero, moved, rest));
    if constexpr (Integer<V>) {
      return result;
    } else {
      return copysign(result, y);
    }
  }
};

struct Pow {
  auto operator()(auto x, auto y) const { return pow(x, y); }

  /// A negative power is the fraction rounded towards zero.
  template <Integer V>
  V operator()(V x, V y) const {
    if (y < splat<V>(0)) return x == 1 || x == V(-1) ? ((y & 1) != 0 ? x : 1) : 0;
    V power = 1;
    for (; y != 0; y >>= 1, x = Mul()(x, x)) {
      if ((y & 1) != 0) power = Mul()(power, x);
    }
    return power;
  }
};

struct Max {
  auto operator()(auto x, auto y) const { return select(is_nan(y), y, at_least(x, y)); }
};

struct Min {
  auto operator()(auto x, auto y) const { return select(is_nan(y), y, at_most(x, y)); }
};

struct Clip {
  auto operator()(auto x, auto low, auto high) const { return Min()(Max()(x, low), high); }
};

struct Sign {
  template <class V>
  V operator()(V x) const {
    return select(splat<V>(0) < x, splat<V>(1), select(x < splat<V>(0), splat<V>(-1), x));
  }
};

// Rounding, powers and logarithms.

struct Ceil {
  auto operator()(auto x) const { return ceil(x); }
};

struct Floor {
  auto operator()(auto x) const { return floor(x); }
};

struct Round {
  auto operator()(auto x) const { return rint(x); }
};

struct Reciprocal {
  template <class V>
  V operator()(V x) const {
    return splat<V>(1) / x;
  }
};

struct Sqrt {
  auto operator()(auto x) const { return sqrt(x); }
};

struct Exp {
  auto operator()(auto x) const { return exp(x); }
};

struct Log {
  auto operator()(auto x) const { return log(x); }
};

struct Erf {
  auto operator()(auto x) const { return erf(x); }
};

// Circular and hyperbolic functions, arranged so that nothing cancels or overflows early.

struct Sin {
  auto operator()(auto x) const { return sin(x); }
};

struct Cos {
  auto operator()(auto x) const { return cos(x); }
};

struct Tan {
  auto operator()(auto x) const { return sin(x) / cos(x); }
};

struct Asin {
  template <class V>
  V operator()(V x) const {
    return atan(x / sqrt((splat<V>(1) - x) * (splat<V>(1) + x)));
  }
};

struct Acos {
  template <class V>
  V operator()(V x) const {
    return splat<V>(2) * atan(sqrt(splat<V>(1) - x) / sqrt(splat<V>(1) + x));
  }
};

struct Atan {
  auto operator()(auto x) const { return atan(x); }
};

struct Sinh {
  template <class V>
  V operator()(V x) const {
    const V excess = expm1(abs(x) * splat<V>(0.5));
    const V root = excess + splat<V>(1);
    const V inverse = splat<V>(1) / root;
    return copysign(excess * (splat<V>(1) + inverse) * ((root + inverse) * splat<V>(0.5)), x);
  }
};

struct Cosh {
  template <class V>
  V operator()(V x) const {
    const V root = expm1(abs(x) * splat<V>(0.5)) + splat<V>(1);
    return splat<V>(0.5) * root * root + splat<V>(0.5) / (root * root);
  }
};

struct Tanh {
  auto operator()(auto x) const { return tanh(x); }
};

/// `log1p(excess)` for an `excess` that tends to `2 * x`, and that may have overflowed where `x` is huge.
template <class V>
V log_of_about_twice(V x, V excess) {
  const auto huge = splat<V>(0x1p60) < x;
  return log1p(select(huge, x, excess)) + select(huge, splat<V>(0.6931471805599453), splat<V>(0));
}

struct Asinh {
  template <class V>
  V operator()(V x) const {
    const V one = splat<V>(1);
    return copysign(log_of_about_twice(abs(x), abs(x) + x * x / (one + sqrt(one + x * x))), x);
  }
};

struct Acosh {
  template <class V>
  V operator()(V x) const {
    const V one = splat<V>(1);
    return log_of_about_twice(x, x - one + sqrt(x - one) * sqrt(x + one));
  }
};

struct Atanh {
  template <class V>
  V operator()(V x) const {
    return copysign(splat<V>(0.5) * log1p(splat<V>(2) * abs(x) / (splat<V>(1) - abs(x))), x);
  }
};

// Activations.

struct Relu {
  template <class V>
  V operator()(V x) const {
    return at_least(x, splat<V>(0));
  }
};

struct LeakyRelu {
  template <class V>
  V operator()(V x, V slope) const {
    return select(x < splat<V>(0), Mul()(x, slope), x);
  }
};

struct Elu {
  template <class V>
  V operator()(V x, V alpha) const {
    return select(x < splat<V>(0), alpha * expm1(x), x);
  }
};

struct Sigmoid {
  template <class V>
  V operator()(V x) const {
    return splat<V>(1) / (splat<V>(1) + exp(-x));
  }
};

struct Silu {
  template <class V>
  V operator()(V x) const {
    return x / (splat<V>(1) + exp(-x));
  }
};

struct Softplus {
  auto operator()(auto x) const { return Relu()(x) + log1p(exp(-abs(x))); }
};

struct Gelu {
  auto operator()(auto x) const { return x * normal_cdf(x); }
};

/// `x * (1 + tanh(u)) / 2` is `x / (1 + exp(-2 * u))`, where `u = sqrt(2 / pi) * (x + 0.044715 * x^3)`.
struct GeluTanh {
  template <class V>
  V operator()(V x) const {
    constexpr double factor = -2 * 0.7978845608028654;
    return x / (splat<V>(1) + exp(x * (splat<V>(factor) + splat<V>(factor * 0.044715) * (x * x))));
  }
};

// Comparisons, logic and bits.

struct IsNaN {
  auto operator()(auto x) const { return is_nan(x); }
};

struct Equal {
  auto operator()(auto x, auto y) const { return x == y; }
};

struct Less {
  auto operator()(auto x, auto y) const { return x < y; }
};

struct LessOrEqual {
  auto operator()(auto x, auto y) const { return x <= y; }
};

struct Where {
  auto operator()(auto condition, auto x, auto y) const { return select(condition, x, y); }
};

struct Not {
  auto operator()(auto x) const { return !x; }
};

struct And {
  template <class V>
  V operator()(V x, V y) const {
    return x & y;
  }
};

struct Or {
  template <class V>
  V operator()(V x, V y) const {
    return x | y;
  }
};

struct Xor {
  template <class V>
  V operator()(V x, V y) const {
    return x ^ y;
  }
};

struct ShiftLeft {
  template <class V>
  V operator()(V x, V count) const {
    return Wrapping(count) < 8 * sizeof(V) ? x << count : 0;
  }
};

struct ShiftRight {
  template <class V>
  V operator()(V x, V count) const {
    return Wrapping(count) < 8 * sizeof(V) ? x >> count : x < splat<V>(0) ? V(-1) : 0;
  }
};

}  // namespace formula
