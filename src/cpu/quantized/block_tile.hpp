#pragma once

// The innermost layer of a product with weights of a few bits, which it widens in registers.

#include "cpu/matrix/tile.hpp"

namespace supple::cpu {

/// A panel of unsigned steps, whose factors have a row of whole vectors for each block.
struct BlockPanel {
  const std::byte* words = nullptr;  ///< See `WordPanel`.
  int64_t column = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  int64_t block = 0;
  StridedMatrix scales;
  const BFloat16* zero_points = nullptr;  ///< Optional.
  float zero_point = 0;                   ///< Added to those.
};

struct BlockTiles {
  /// Does the strip a row at a time, with the panel as its `b`. Its left side is a plain matrix.
  void (*multiply)(const Strip& strip, const BlockPanel& panel);
  /// Writes the panel as float32 rows of whole vectors.
  void (*widen)(const BlockPanel& panel, float* target);

  static const BlockTiles& chosen(int bits);
};

}  // namespace supple::cpu
