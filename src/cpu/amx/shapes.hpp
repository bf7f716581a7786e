#pragma once

#include <cstdint>

#include "cpu/amx/amx.hpp"

namespace supple::cpu::amx {

inline constexpr std::int64_t row_bytes = 4 * side;

/// The first register of each kind. There are four of sums, and two for each side.
enum Register : std::uint8_t { first_sums = 0, first_left = 4, first_right = 6, register_count = 8 };

/// The registers' shapes, as LDTILECFG reads them.
struct alignas(64) Shapes {
  std::uint8_t palette = 0;
  std::uint8_t start_row = 0;
  std::uint8_t reserved[14] = {};
  std::uint16_t bytes[16] = {};
  std::uint8_t rows[16] = {};

  /// With so many rows in the sums and the left side.
  static constexpr Shapes of_height(std::int64_t height) {
    Shapes shapes{.palette = 1};
    for (int index = 0; index < register_count; ++index) {
      shapes.bytes[index] = row_bytes;
      shapes.rows[index] = index < first_right ? height : side;
    }
    return shapes;
  }
};
static_assert(sizeof(Shapes) == 64);

}  // namespace supple::cpu::amx
