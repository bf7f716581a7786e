#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace emulator {

// From the low 16 bits.
inline float from_f16(uint32_t bits) {
  const uint32_t magnitude = (bits & 0x7fff) << 13;
  const uint32_t scaled = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F);
  const uint32_t not_finite = magnitude >= 0x7c00 << 13 ? 0x7f800000 : 0;
  return std::bit_cast<float>(scaled | not_finite | (bits & 0x8000) << 16);
}

inline float from_bf16(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

/// Rounds, in the current mode, to a format with so many bits after the point and no limit above.
inline double round_to(double x, int fraction_bits, int least_exponent) {
  const int exponent = static_cast<int>(std::bit_cast<uint64_t>(x) >> 52 & 0x7ff) - 1023;
  const auto step =
      std::bit_cast<double>(uint64_t(std::max(exponent, least_exponent) - fraction_bits + 1023) << 52);
  return std::nearbyint(x / step) * step;
}

// Both let the conversion to float overflow, since it knows whether the mode leads to infinity.
inline uint32_t to_f16(double x) {
  if (std::isnan(x)) return 0x7fff;
  const double rounded = round_to(x, 10, -14);
  const auto high = std::bit_cast<uint32_t>(static_cast<float>(rounded * 0x1p112));
  const auto low = std::bit_cast<uint32_t>(static_cast<float>(rounded * 0x1p-112));
  const uint32_t too_large = (high & 0x7fffffff) == 0x7f800000 ? 0x7c00 : 0x7bff;
  return (high >> 16 & 0x8000) | (std::abs(rounded) > 65504 ? too_large : low >> 13 & 0x7fff);
}

inline uint32_t to_bf16(double x) {
  return std::isnan(x) ? 0x7fff : std::bit_cast<uint32_t>(static_cast<float>(round_to(x, 7, -126))) >> 16;
}

}  // namespace emulator
