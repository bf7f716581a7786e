// Elementary functions of float32 vectors, within a few ulp for every argument unless stated. The polynomials
// are minimax fits on the intervals given. Include this after <hwy/foreach_target.h>.

#if defined(SUPPLE_CPU_FUNCTIONS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SUPPLE_CPU_FUNCTIONS_INL
#undef SUPPLE_CPU_FUNCTIONS_INL
#else
#define SUPPLE_CPU_FUNCTIONS_INL
#endif

#include <cmath>
#include <numbers>

#include "cpu/simd-inl.hpp"
#include "math/normal_tail.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {

HWY_INLINE Floats select(FloatMask condition, Floats a, Floats b) { return hn::IfThenElse(condition, a, b); }
HWY_INLINE FloatMask is_nan(Floats x) { return hn::IsNaN(x); }
HWY_INLINE Floats operator-(Floats x) { return hn::Neg(x); }
HWY_INLINE Floats abs(Floats x) { return hn::Abs(x); }
HWY_INLINE Floats sqrt(Floats x) { return hn::Sqrt(x); }
HWY_INLINE Floats copysign(Floats magnitude, Floats sign) { return hn::CopySign(magnitude, sign); }

// Highway's emulated rounding loses the sign of a zero.
HWY_INLINE Floats ceil(Floats x) { return copysign(hn::Ceil(x), x); }
HWY_INLINE Floats floor(Floats x) { return copysign(hn::Floor(x), x); }
HWY_INLINE Floats rint(Floats x) { return copysign(hn::Round(x), x); }

/// Leaves the work to a scalar function, where exact results need more precision than a lane has.
HWY_NOINLINE inline Floats by_lanes(float (*function)(float, float), Floats x, Floats y) {
  float xs[lanes];
  float ys[lanes];
  store(x, xs);
  store(y, ys);
  for (int lane = 0; lane < lanes; ++lane) xs[lane] = function(xs[lane], ys[lane]);
  return load(xs);
}

HWY_INLINE Floats fmod(Floats x, Floats y) { return by_lanes(::fmodf, x, y); }

HWY_INLINE Floats pow(Floats x, Floats y) {
  const FloatMask square = y == broadcast(2);
  const FloatMask simple = hn::Or(square, y == broadcast(3));
  const Floats product = x * x * select(square, broadcast(1), x);
  return hn::AllTrue(FloatTag(), simple) ? product : select(simple, product, by_lanes(::powf, x, y));
}

/// `expm1(x) / 2` for `x` in [-18, 89], which leaves the power of two in range.
HWY_INLINE Floats half_expm1(Floats x) {
  const auto [twos, rest] = split_octave(x);
  const Floats curve = polynomial(rest, 0.49999997F, 0.16666546F, 0.041667435F, 0.008366272F, 0.0013870696F);
  const Floats scale = power_of_two(twos - broadcast(1));
  return hn::MulAdd(hn::MulAdd(rest * rest, curve, rest), scale, scale - broadcast(0.5F));
}

HWY_INLINE Floats expm1(Floats x) {
  const Floats half = half_expm1(at_most(at_least(x, broadcast(-18)), broadcast(89)));
  return select(abs(x) < broadcast(0x1p-30F), x, half + half);
}

HWY_INLINE Floats tanh(Floats x) {
  const Floats size = at_most(abs(x), broadcast(10));
  const Floats half = half_expm1(size + size);
  return hn::CopySignToAbs(half / (half + broadcast(1)), x);
}

HWY_INLINE Floats log(Floats x) {
  const IntTag ints;
  const FloatMask subnormal = x < broadcast(0x1p-126F);
  const auto bits = hn::BitCast(ints, select(subnormal, x * broadcast(0x1p23F), x));
  // x = (1 + rest) * 2^twos, with 1 + rest between the square roots of 1/2 and 2.
  const auto exponent = hn::ShiftRight<23>(bits - hn::Set(ints, 0x3F3504F3));
  const Floats rest = hn::BitCast(FloatTag(), bits - hn::ShiftLeft<23>(exponent)) - broadcast(1);
  const Floats twos = hn::ConvertTo(FloatTag(), exponent) - hn::IfThenElseZero(subnormal, broadcast(23));
  const Floats curve = polynomial(rest, -0.4999999F, 0.33333948F, -0.25001785F, 0.19962157F, -0.1657003F,
                                  0.14916763F, -0.14309868F, 0.087405376F);
  const Floats finite =
      hn::MulAdd(twos, broadcast(std::numbers::ln2_v<float>), hn::MulAdd(rest * rest, curve, rest));
  const Floats outside = select(x == broadcast(0), broadcast(-INFINITY), broadcast(NAN));
  return select(broadcast(0) < x, select(x == broadcast(INFINITY), x, finite), outside);
}

HWY_INLINE Floats log1p(Floats x) {
  // The ratio makes up for the bits of x that the sum has lost.
  const Floats sum = broadcast(1) + x;
  const FloatMask unchanged = hn::Or(sum == broadcast(1), x == broadcast(INFINITY));
  return select(unchanged, x, log(sum) * (x / (sum - broadcast(1))));
}

/// `2^x` for `x` in [-126, 127], and 0 in the lanes of `vanishes`.
HWY_INLINE Floats exp2_unless(FloatMask vanishes, Floats x) {
  const Floats twos = (x + broadcast(rounding_shift)) - broadcast(rounding_shift);
  const Floats mantissa =
      polynomial(x - twos, 1.0F, 0.693147F, 0.24022247F, 0.055507112F, 0.009671294F, 0.0013269406F);
  return scale_unless(vanishes, mantissa, twos);
}

HWY_INLINE Floats erf(Floats x) {
  const Floats size = abs(x);
  // Below 1, erf(x) / x in x^2; from 1 to 4, log2(erfc(x)).
  const Floats near = size * polynomial(x * x, 1.1283791F, -0.37612233F, 0.112793095F, -0.026683763F,
                                        0.004882742F, -0.0005480039F);
  const Floats tail =
      polynomial(size, -0.0038544347F, -1.612123F, -0.9442279F, -0.12787215F, 0.02132035F, -0.0016597132F);
  const Floats far = broadcast(1) - exp2_unless(broadcast(4) < size, tail);
  return hn::CopySignToAbs(select(size < broadcast(1), near, far), x);
}

/// `(1 + erf(x / sqrt(2))) / 2`. It is 0 below -6, as that expression is in float32. Above -6 it does not
/// cancel, and its error is that of moving `x` by a few ulp.
HWY_INLINE Floats normal_cdf(Floats x) {
  const Floats size = abs(x);
  constexpr math::NormalTail fit;
  Floats log2_of_tail = broadcast(fit.log2[fit.degree]);
#pragma GCC unroll 16
  for (int i = fit.degree - 1; i >= 0; --i)
    log2_of_tail = hn::MulAdd(log2_of_tail, size, broadcast(fit.log2[i]));
  const Floats tail = exp2_unless(broadcast(fit.end) < size, log2_of_tail);
  return select(x < broadcast(0), tail, broadcast(1) - tail);
}

/// `sin(size + quarter_turns * pi / 2)` for a `size` that is not negative.
template <int quarter_turns>
HWY_INLINE Floats shifted_sin(Floats size) {
  const IntTag ints;
  const Floats shifted = hn::MulAdd(size, broadcast(2 / std::numbers::pi), broadcast(rounding_shift));
  const Floats turns = shifted - broadcast(rounding_shift);
  Floats rest = size;
  for (const float part_of_half_pi : {0x1.921fb6p0F, -0x1.777a5cp-25F, -0x1.ee59dap-50F}) {
    rest = hn::NegMulAdd(turns, broadcast(part_of_half_pi), rest);
  }
  const Floats square = rest * rest;  // At most 0.7.
  const Floats sine =
      hn::MulAdd(rest * square, polynomial(square, -0.1666665F, 0.008331832F, -0.00019472007F), rest);
  const Floats cosine = polynomial(square, 1.0F, -0.5F, 0.041666638F, -0.0013886944F, 2.4390896e-05F);
  const auto quadrant = hn::BitCast(ints, shifted) + hn::Set(ints, quarter_turns);
  const FloatMask odd = hn::RebindMask(FloatTag(), hn::TestBit(quadrant, hn::Set(ints, 1)));
  const Floats sign = hn::BitCast(FloatTag(), hn::ShiftLeft<31>(hn::ShiftRight<1>(quadrant)));
  const Floats result = hn::Xor(select(odd, cosine, sine), sign);

  // Subtracting the turns is exact enough only with a fused multiply-add, and only up to a point.
  const FloatMask beyond = broadcast(HWY_NATIVE_FMA ? 0x1p18F : 1.0F) < size;
  if (hn::AllFalse(FloatTag(), beyond)) return result;
  const auto exact = [](float x, float) { return quarter_turns == 0 ? std::sin(x) : std::cos(x); };
  return select(beyond, by_lanes(exact, size, size), result);
}

HWY_INLINE Floats sin(Floats x) { return hn::Xor(shifted_sin<0>(abs(x)), hn::And(x, broadcast(-0.0F))); }
HWY_INLINE Floats cos(Floats x) { return shifted_sin<1>(abs(x)); }

HWY_INLINE Floats atan(Floats x) {
  const FloatMask steep = broadcast(1) < abs(x);
  const Floats slope = select(steep, broadcast(1) / abs(x), abs(x));
  const Floats square = slope * slope;
  const Floats curve = polynomial(square, -0.33333167F, 0.19994147F, -0.14214285F, 0.10679223F, -0.07581154F,
                                  0.04356009F, -0.016585084F, 0.002975537F);
  const Floats angle = hn::MulAdd(slope * square, curve, slope);
  return hn::CopySignToAbs(select(steep, broadcast(std::numbers::pi / 2) - angle, angle), x);
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
