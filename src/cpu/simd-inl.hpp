// Float32 vectors for the target being compiled. Include this after <hwy/foreach_target.h>.

#if defined(SUPPLE_CPU_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SUPPLE_CPU_SIMD_INL
#undef SUPPLE_CPU_SIMD_INL
#else
#define SUPPLE_CPU_SIMD_INL
#endif

#include <hwy/highway.h>

#include <cstdint>

#include <supple/data_type.hpp>

#include "cpu/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
using FloatMask = hn::Mask<FloatTag>;

/// Floats in a vector: 16, 8 or 4.
inline constexpr std::int64_t lanes = hn::MaxLanes(FloatTag());

HWY_INLINE Floats broadcast(float x) { return hn::Set(FloatTag(), x); }
HWY_INLINE Floats load(const float* source) { return hn::LoadU(FloatTag(), source); }
HWY_INLINE void store(Floats x, float* target) { hn::StoreU(x, FloatTag(), target); }

// A `count` is in [0, lanes]. No memory past the first `count` elements is touched.

HWY_INLINE FloatMask first_lanes(std::int64_t count) { return hn::FirstN(FloatTag(), count); }

/// The first `count` lanes of a vector of any kind. The others are 0.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_some(Tag tag, const hn::TFromD<Tag>* source, std::int64_t count) {
  constexpr std::int64_t all = hn::MaxLanes(Tag());
  constexpr bool masked = HWY_TARGET <= (sizeof *source >= 4 ? HWY_AVX2 : HWY_AVX3);
  if ((!masked || __builtin_constant_p(count)) && count >= all) return hn::LoadU(tag, source);
  if constexpr (masked) {
    return hn::MaskedLoad(hn::FirstN(tag, count), tag, source);
  } else {
    hn::TFromD<Tag> padded[all] = {};
    copy_few_bytes(padded, source, (count & (all - 1)) * sizeof *source);
    return hn::LoadU(tag, padded);
  }
}

template <class Tag>
HWY_INLINE void store_some(Tag tag, hn::Vec<Tag> x, hn::TFromD<Tag>* target, std::int64_t count) {
  constexpr std::int64_t all = hn::MaxLanes(Tag());
  constexpr bool masked = HWY_TARGET <= HWY_AVX3;  // AVX2's masked store is slow on AMD's processors.
  if ((!masked || __builtin_constant_p(count)) && count >= all) return hn::StoreU(x, tag, target);
  if constexpr (masked) {
    hn::BlendedStore(x, hn::FirstN(tag, count), tag, target);
  } else {
    hn::TFromD<Tag> padded[all];
    hn::StoreU(x, tag, padded);
    copy_few_bytes(target, padded, (count & (all - 1)) * sizeof *target);
  }
}

/// The other lanes are 0.
HWY_INLINE Floats load_first(const float* source, std::int64_t count) {
  return load_some(FloatTag(), source, count);
}

// Elsewhere Highway emulates float16, and loses infinities and NaN.
#define SUPPLE_CONVERTS_FLOAT16 (HWY_TARGET <= HWY_AVX2 || HWY_ARCH_ARM_A64)

using HalfTag = hn::Rebind<hwy::float16_t, FloatTag>;
using HalfBitsTag = hn::Rebind<std::uint16_t, FloatTag>;

HWY_INLINE Floats load_first(const BFloat16* source, std::int64_t count) {
  const auto bits = hn::PromoteTo(
      IntTag(), load_some(HalfBitsTag(), reinterpret_cast<const std::uint16_t*>(source), count));
  return hn::BitCast(FloatTag(), hn::ShiftLeft<16>(bits));
}

HWY_INLINE Floats load_first(const Float16* source, std::int64_t count) {
  const auto halves = load_some(HalfBitsTag(), reinterpret_cast<const std::uint16_t*>(source), count);
#if SUPPLE_CONVERTS_FLOAT16
  return hn::PromoteTo(FloatTag(), hn::BitCast(HalfTag(), halves));
#else
  // A multiplication changes the exponent's bias, for subnormal numbers too.
  const auto bits = hn::ShiftLeft<16>(hn::PromoteTo(IntTag(), halves));
  const Floats magnitude =
      hn::BitCast(FloatTag(), hn::ShiftRight<3>(bits & hn::Set(IntTag(), INT32_MAX))) * broadcast(0x1p112F);
  const Floats beyond = hn::IfThenElseZero(magnitude >= broadcast(0x1p16F), hn::Inf(FloatTag()));
  return hn::CopySignToAbs(hn::Or(magnitude, beyond), hn::BitCast(FloatTag(), bits));
#endif
}

HWY_INLINE Floats load(const Float16* source) { return load_first(source, lanes); }
HWY_INLINE Floats load(const BFloat16* source) { return load_first(source, lanes); }

/// The other lanes are those of `rest`.
HWY_INLINE Floats load_first(const auto* source, std::int64_t count, Floats rest) {
  return hn::IfThenElse(first_lanes(count), load_first(source, count), rest);
}

HWY_INLINE void store_first(Floats x, float* target, std::int64_t count) {
  store_some(FloatTag(), x, target, count);
}

/// Rounds to nearest even. It does not keep a NaN.
HWY_INLINE void store_first(Floats x, BFloat16* target, std::int64_t count) {
  const hn::RebindToUnsigned<FloatTag> tag;
  const auto bits = hn::BitCast(tag, x);
  const auto rounded =
      hn::ShiftRight<16>(bits + hn::Set(tag, 0x7FFF) + (hn::ShiftRight<16>(bits) & hn::Set(tag, 1)));
  store_some(HalfBitsTag(), hn::DemoteTo(HalfBitsTag(), hn::BitCast(IntTag(), rounded)),
             reinterpret_cast<std::uint16_t*>(target), count);
}

#if SUPPLE_CONVERTS_FLOAT16
HWY_INLINE void store_first(Floats x, Float16* target, std::int64_t count) {
  store_some(HalfBitsTag(), hn::BitCast(HalfBitsTag(), hn::DemoteTo(HalfTag(), x)),
             reinterpret_cast<std::uint16_t*>(target), count);
}
#endif

// Highway's Min and Max treat NaN differently on each target. These two keep a NaN in `x`.

HWY_INLINE Floats at_least(Floats x, Floats low) {
  return HWY_ARCH_X86 ? hn::Max(low, x) : hn::IfThenElse(x < low, low, x);
}

HWY_INLINE Floats at_most(Floats x, Floats high) {
  return HWY_ARCH_X86 ? hn::Min(high, x) : hn::IfThenElse(high < x, high, x);
}

/// `constant + x * (next + x * (...))`.
template <class... Higher>
HWY_INLINE Floats polynomial(Floats x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return broadcast(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, broadcast(constant));
  }
}

/// Adding this rounds a float below 2^22 to a whole number, which the low bits of the sum then hold.
inline constexpr float rounding_shift = 0x1.8p23F;

/// `2^n` for a whole `n` in [-126, 127]; 0 for -127.
HWY_INLINE Floats power_of_two(Floats n) {
  return hn::BitCast(FloatTag(),
                     hn::ShiftLeft<23>(hn::BitCast(IntTag(), n + broadcast(rounding_shift + 127))));
}

/// `x * 2^n` for a whole `n` in [-252, 254], overflowing and underflowing as that product does.
HWY_INLINE Floats scale_by_power_of_two(Floats x, Floats n) {
#if HWY_TARGET <= HWY_AVX3
  return Floats{_mm512_maskz_scalef_ps(0xFFFF, x.raw, n.raw)};
#else
  const Floats half = hn::MulAdd(n, broadcast(0.5F), broadcast(rounding_shift)) - broadcast(rounding_shift);
  return x * power_of_two(half) * power_of_two(n - half);
#endif
}

/// `x * 2^n` for a whole `n` in [-126, 127], and 0 in the lanes of `vanishes`, whatever they hold.
HWY_INLINE Floats scale_unless(FloatMask vanishes, Floats x, Floats n) {
#if HWY_TARGET <= HWY_AVX3
  return Floats{_mm512_maskz_scalef_ps(hn::Not(vanishes).raw, x.raw, n.raw)};
#else
  return hn::IfThenZeroElse(vanishes, x * power_of_two(n));
#endif
}

/// `x` as `twos * log(2) + rest`, with a whole `twos` and the smallest `rest`.
struct Octave {
  Floats twos;
  Floats rest;
};

HWY_INLINE Octave split_octave(Floats x) {
  const Floats shift = broadcast(rounding_shift);
  const Floats twos = hn::MulAdd(x, broadcast(1.44269504F), shift) - shift;
  // The first part of log(2) has few bits, so its product is exact even without a fused multiply-add.
  return {twos, hn::MulAdd(twos, broadcast(2.12194440e-4F), hn::MulAdd(twos, broadcast(-0.693359375F), x))};
}

HWY_INLINE Floats exp_within_octave(Floats x) {
  return polynomial(x, 1.0F, 1.0F, 0.49999228F, 0.16667114F, 0.041890617F, 0.008312677F);
}

/// Within 3 ulp for every argument.
HWY_INLINE Floats exp(Floats x) {
  const Octave parts = split_octave(at_most(at_least(x, broadcast(-105)), broadcast(89)));
  return scale_by_power_of_two(exp_within_octave(parts.rest), parts.twos);
}

/// A cheaper `exp` for `x <= 0` or NaN, as in a softmax. It gives 0 below -87, so that masked scores make no
/// subnormal numbers, which are slow on many processors.
HWY_INLINE Floats exp_nonpositive(Floats x) {
  const Octave parts = split_octave(x);
  return scale_unless(x < broadcast(-87), exp_within_octave(parts.rest), parts.twos);
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
