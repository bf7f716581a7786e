#pragma once

// Conversions of the 16-bit floats. They round to nearest even, and keep infinities and NaN.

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

}  // namespace supple
