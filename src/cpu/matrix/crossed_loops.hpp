#pragma once

// A float32 product that also keeps the processor's adders busy, where those are units of their own.
//
// By Winograd's identity for inner products, `a0 * b0 + a1 * b1 = (a0 + b1) * (a1 + b0) - a0 * a1 - b0 * b1`.
// The last two terms belong to one row and to one column, and are summed only once. Of every four steps along
// the depth, two are crossed like this, so that they take three multiply-adds and two additions.
//
// The additions lose bits unless both sides are of one size. So each is first scaled by powers of two.

#include "cpu/matrix/tile.hpp"

namespace supple::cpu {

/// Scaled sides are filled up with zeros to a multiple of this depth.
inline constexpr int64_t crossed_steps = 4;

/// What the tile needs of each row of the left side.
struct RowTerms {
  float own = 0;      ///< Minus the sum of its `a0 * a1`.
  float unscale = 0;  ///< 0 for a row of zeros.
};

/// A panel of weights, and a factor for each of its rows and padded columns.
struct FactoredPanel {
  StridedMatrix matrix;
  int64_t depth = 0;
  const float* row_factors = nullptr;
  const float* column_factors = nullptr;
};

/// Totals over the magnitudes of a `FactoredPanel`. Each row has a whole vector of them, which is added to.
struct Survey {
  /// Far below the usual weight, once that is 1.
  static constexpr float slight = 0x1p-10F;

  float* row_sums = nullptr;
  float* row_slights = nullptr;  ///< How many are below `slight`, in columns whose factor is not 0.
  float* column_sums = nullptr;
  float* column_squares = nullptr;
  float* column_slights = nullptr;  ///< Likewise, in rows whose factor is not 0.
};

enum class RowScaling : std::uint8_t {
  done,
  picks,   ///< Done, but a row has just one element that counts. A plain product would give it exact results.
  failed,  ///< A row is too large, too small, or NaN.
};

struct CrossedTerms {
  const RowTerms* rows = nullptr;
  bool adds_row_terms = true;  ///< Of several passes, only one may.
  const float* column_terms = nullptr;
  const float* column_unscales = nullptr;
};

/// The code for one instruction set. Its panels are as wide as those of `Tiles`.
struct CrossedLoops {
  void (*survey)(const FactoredPanel& panel, const Survey& totals) = nullptr;

  /// Multiplies each row by `factors` along its depth, and then to a mean square near 1. The target has room
  /// for whole vectors, and may be the matrix itself.
  RowScaling (*scale_rows)(const Left& a, const float* factors, Rows<float> target,
                           RowTerms* terms) = nullptr;

  /// Also gives minus the sum of each column's `b0 * b1`.
  void (*scale_panel)(const FactoredPanel& panel, float* target, float* column_terms) = nullptr;

  /// Both sides of the strip are scaled, and its left side is a plain matrix. It has no scale or narrowing.
  void (*multiply)(const Strip& strip, const CrossedTerms& terms) = nullptr;

  /// Null if this processor would not gain.
  static const CrossedLoops* chosen();
};

}  // namespace supple::cpu
