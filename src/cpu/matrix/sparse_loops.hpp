#pragma once

// A product that skips the zeros of its left side, one row at a time.
//
// Rows have their zeros in different places, so they cannot share the weights in registers as a tile's rows
// do. Each multiply-add loads its own, which only the first-level cache can keep up with. So all rows go
// through one chunk of the depth before the next, and their sums wait in memory in between.

#include "cpu/matrix/tile.hpp"

namespace supple::cpu {

/// Where a row is not zero within a chunk is one word of bits.
inline constexpr int64_t longest_chunk = 64;

inline constexpr int64_t most_panels_together = 4;

/// `c = relu(bias + a * b + addend)` for all rows, and a few whole packed panels that follow one another.
struct SparseStrip {
  Left a;
  Pieces chunks;  ///< Of each segment.
  DataType type{};
  const std::byte* b[most_panels_together] = {};
  const float* bias = nullptr;  ///< Optional.
  Rows<const float> addend;     ///< Optional.
  Ending ending;
  Rows<float> c[most_panels_together];
  const std::byte* upcoming = nullptr;  ///< Optional. The first panel of the next strip.
  float* partial_sums = nullptr;        ///< With room for all rows.
};

/// The code for one instruction set.
struct SparseLoops {
  /// As many as give a row eight independent sums.
  int64_t panels_together = 0;

  /// The share of elements that are not zero, judged from a few hundred.
  float (*estimate_density)(const void* elements, DataType type, int64_t count) = nullptr;

  void (*multiply)(const SparseStrip& strip) = nullptr;

  static const SparseLoops& chosen();
};

}  // namespace supple::cpu
