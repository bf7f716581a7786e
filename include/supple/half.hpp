#pragma once

// Conversions of the 16-bit floats and the narrow types. They round to nearest even, and keep infinities and
// NaN where the type has them.

#include <cstdint>

#include <supple/data_type.hpp>

namespace supple {

constexpr float widen(BFloat16 x) { return __builtin_bit_cast(float, std::uint32_t{x.bits} << 16); }

constexpr float widen(Float16 x) {
  const std::uint32_t sign = std::uint32_t{x.bits & 0x8000U} << 16;
  const std::uint32_t rest = x.bits & 0x7FFFU;
  const std::uint32_t subnormal = __builtin_bit_cast(std::uint32_t, static_cast<float>(rest) * 0x1p-24F);
  const std::uint32_t exponent_shift = rest >= 0x7C00 ? 255 - 31 : 127 - 15;
  return __builtin_bit_cast(float, sign | (rest < 0x400 ? subnormal : (rest << 13) + (exponent_shift << 23)));
}

constexpr BFloat16 to_bfloat16(float x) {
  const auto bits = __builtin_bit_cast(std::uint32_t, x);
  const std::uint32_t rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  return {static_cast<std::uint16_t>((bits & 0x7FFFFFFF) > 0x7F800000 ? (bits >> 16) | 0x40 : rounded)};
}

constexpr Float16 to_float16(float x) {
  const auto bits = __builtin_bit_cast(std::uint32_t, x);
  const std::uint32_t rest = bits & 0x7FFFFFFF;
  // Adding one half leaves a subnormal's bits, rounded by the processor, at the bottom of the sum.
  const std::uint32_t subnormal =
      __builtin_bit_cast(std::uint32_t, __builtin_bit_cast(float, rest) + 0.5F) - 0x3F000000;
  const std::uint32_t normal = (rest - ((127 - 15) << 23) + 0xFFF + ((rest >> 13) & 1)) >> 13;
  const std::uint32_t beyond = rest > 0x7F800000 ? 0x7E00 : 0x7C00;
  const std::uint32_t magnitude = rest >= 0x47800000 ? beyond : rest < 0x38800000 ? subnormal : normal;
  return {static_cast<std::uint16_t>(((bits >> 16) & 0x8000) | magnitude)};
}

/// Narrows so that rounding the result to a 16-bit float is the same as rounding `x` once: an inexact result
/// is the neighbour whose last bit is set, which is never a tie in the narrower type.
constexpr float round_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  const double back = nearest;
  const bool away_from_zero = x < 0 ? back < x : back > x;
  const std::uint32_t truncated = __builtin_bit_cast(std::uint32_t, nearest) - (away_from_zero ? 1 : 0);
  return __builtin_bit_cast(float, truncated | (back != x ? 1 : 0));
}

namespace detail {

/// How a narrow float with a sign lays out its bits. Codes are of magnitudes, but for `nan`.
struct FloatFormat {
  int mantissa_bits;
  int bias;
  std::uint32_t sign;
  std::uint32_t largest;   ///< The code of the largest finite number.
  std::uint32_t overflow;  ///< What anything larger becomes: infinity, NaN or `largest`.
  std::uint32_t nan;       ///< What NaN becomes. It is `sign` where there is no negative zero, or no NaN.

  constexpr bool has_negative_zero() const { return overflow != sign; }
  constexpr bool has_infinity() const { return overflow > largest && overflow != nan; }
};

constexpr FloatFormat format_of(DataType type) {
  switch (type) {
    case DataType::float8_e4m3fn: return {3, 7, 0x80, 0x7E, 0x7F, 0x7F};
    case DataType::float8_e4m3fnuz: return {3, 8, 0x80, 0x7F, 0x80, 0x80};
    case DataType::float8_e5m2: return {2, 15, 0x80, 0x7B, 0x7C, 0x7E};
    case DataType::float8_e5m2fnuz: return {2, 16, 0x80, 0x7F, 0x80, 0x80};
    case DataType::float6_e2m3fn: return {3, 1, 0x20, 0x1F, 0x1F, 0x20};
    case DataType::float6_e3m2fn: return {2, 3, 0x20, 0x1F, 0x1F, 0x20};
    default: return {1, 1, 0x08, 0x07, 0x07, 0x08};
  }
}

constexpr float from_bits(std::uint32_t bits) { return __builtin_bit_cast(float, bits); }
constexpr std::uint32_t to_bits(float x) { return __builtin_bit_cast(std::uint32_t, x); }
constexpr float power_of_two(int exponent) {
  return from_bits(static_cast<std::uint32_t>(127 + exponent) << 23);
}

}  // namespace detail

/// A narrow integer as int32, and a narrow float as float.
template <DataType type>
constexpr auto widen(Narrow<type> x) {
  using namespace detail;
  constexpr std::uint32_t nan = 0x7FC00000;
  if constexpr (is_narrow_integer(type)) {
    constexpr int values = 1 << info_of(type).bits;
    constexpr int sign = info_of(type).kind == TypeKind::narrow_signed ? values / 2 : 0;
    return std::int32_t{((x.bits & (values - 1)) ^ sign) - sign};
  } else if constexpr (type == DataType::float8_e8m0fnu) {
    return from_bits(x.bits == 0 ? 0x00400000 : x.bits == 0xFF ? nan : std::uint32_t{x.bits} << 23);
  } else {
    constexpr FloatFormat format = format_of(type);
    const std::uint32_t code = x.bits & (format.sign - 1);
    const std::uint32_t subnormal =
        to_bits(static_cast<float>(code) * power_of_two(1 - format.bias - format.mantissa_bits));
    const std::uint32_t normal = (code << (23 - format.mantissa_bits)) + ((127 - format.bias) << 23);
    const std::uint32_t finite = code >> format.mantissa_bits == 0 ? subnormal : normal;
    const std::uint32_t beyond = format.has_infinity() && code == format.overflow ? 0x7F800000 : nan;
    const bool is_finite = format.has_negative_zero() ? code <= format.largest : x.bits != format.nan;
    return from_bits((is_finite ? finite : beyond) | ((x.bits & format.sign) != 0 ? 0x80000000 : 0));
  }
}

/// Keeps the low bits.
template <DataType type>
requires(is_narrow_integer(type)) constexpr Narrow<type> to_narrow(std::int32_t x) {
  constexpr int mask = (1 << info_of(type).bits) - 1;
  return {static_cast<std::uint8_t>(x & mask)};
}

/// What is too large becomes infinity, or else NaN, or else the largest number; with no NaN, NaN becomes a
/// zero. float8_e8m0fnu, which is only an exponent, rounds the magnitude down.
template <DataType type>
requires(is_narrow_float(type)) constexpr Narrow<type> to_narrow(float x) {
  using namespace detail;
  const std::uint32_t rest = to_bits(x) & 0x7FFFFFFF;
  if constexpr (type == DataType::float8_e8m0fnu) {
    return {static_cast<std::uint8_t>(rest >> 23)};
  } else {
    constexpr FloatFormat format = format_of(type);
    constexpr int dropped = 23 - format.mantissa_bits;
    constexpr float rounder =
        power_of_two(1 - format.bias + dropped);  // Its last bit is the least subnormal.
    const std::uint32_t subnormal = to_bits(from_bits(rest) + rounder) - to_bits(rounder);
    const std::uint32_t normal =
        (rest - ((127 - format.bias) << 23) + ((1 << (dropped - 1)) - 1) + ((rest >> dropped) & 1)) >>
        dropped;
    const std::uint32_t rounded = rest < to_bits(power_of_two(1 - format.bias)) ? subnormal : normal;
    const std::uint32_t code = rest > 0x7F800000          ? format.nan
                               : rounded > format.largest ? format.overflow
                                                          : rounded;
    const bool has_sign = to_bits(x) != rest && (format.has_negative_zero() || code % format.sign != 0);
    return {static_cast<std::uint8_t>(has_sign ? code ^ format.sign : code)};
  }
}

/// The greatest finite number of a narrow type.
constexpr double largest_of(DataType type) {
  return visit_type(type, []<class T>(T) -> double {
    constexpr DataType own = data_type_of<T>;
    if constexpr (own == DataType::float8_e8m0fnu) {
      return widen(T{0xFE});
    } else if constexpr (is_narrow_float(own)) {
      return widen(T{static_cast<std::uint8_t>(detail::format_of(own).largest)});
    } else if constexpr (is_narrow_integer(own)) {
      return (1 << (info_of(own).bits - (info_of(own).kind == TypeKind::narrow_signed ? 1 : 0))) - 1;
    } else {
      return 0;
    }
  });
}

/// The least number of a narrow type.
constexpr double least_of(DataType type) {
  if (type == DataType::float8_e8m0fnu) return widen(Narrow<DataType::float8_e8m0fnu>{0});
  if (is_narrow_float(type)) return -largest_of(type);
  return info_of(type).kind == TypeKind::narrow_signed ? -largest_of(type) - 1 : 0;
}

}  // namespace supple
