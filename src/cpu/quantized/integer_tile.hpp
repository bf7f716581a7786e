#pragma once

// The innermost layer of a product of bytes: a tile of int32 sums that stays in registers.

#include "cpu/matrix/tile.hpp"

namespace supple::cpu {

/// `sums = bias + (a - zero_point) * b` for some rows of uint8, and one panel of int8. Sums wrap round.
struct IntegerStrip {
  Rows<const std::uint8_t> a;  ///< Spread, if the tiles ask for that.
  int64_t rows = 0;
  int64_t words = 0;  ///< The depth.
  const std::byte* b = nullptr;
  int64_t columns = 0;
  int zero_point = 0;
  const std::int32_t* column_sums = nullptr;  ///< Those of `b`.
  const std::int32_t* bias = nullptr;         ///< Optional.
  std::int32_t* sums = nullptr;               ///< Aligned rows of `max_panel_columns`.
  /// See `Strip`.
  const std::byte* upcoming = nullptr;
  int64_t upcoming_bytes = 0;
};

struct IntegerTiles {
  void (*multiply)(const IntegerStrip& strip) = nullptr;

  /// Null where the processor multiplies bytes (VNNI). Elsewhere, the instruction for pairs of bytes would
  /// saturate, so the tile multiplies 16-bit pairs. Its rows then have two words for each of the original's:
  /// the even bytes, then the odd ones.
  void (*spread)(const std::uint8_t* row, int64_t words, std::uint8_t* target) = nullptr;

  /// Those of the instruction set in use. Their panels are as wide as those of `Tiles`.
  static const IntegerTiles& chosen();
};

}  // namespace supple::cpu
