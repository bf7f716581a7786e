#pragma once

// Sums that are weighted by a softmax, for scores that come a few at a time. All is kept relative to the
// largest score so far.

#include "cuda/kernels/teams.cuh"
#include "cuda/matrix/kernels/operands.cuh"
#include "cuda/matrix/kernels/sums.cuh"

namespace supple::cuda {

/// What to measure scores from. Those that are all -inf so far get no weight.
inline float reference_for(float largest) { return largest == math::lowest<float> ? 0 : largest; }

/// It subtracts first, since a mask of the lowest finite float would overflow when scaled.
inline float weight_of(float score, float reference) { return quick_exp2((score - reference) * 1.44269504F); }

/// A weight that is NaN goes only into the total. A row that then counts as zeros still shows its values'
/// NaN.
inline float without_nan(float weight) { return fmaxf(weight, 0); }

/// Over the four lanes that share a row.
float combine_row(float value, const auto& combine) { return combine_team(value, 4, 0.0F, combine); }

/// In memory, a row is its `width` sums, then the largest score and the total weight, and padding.
template <int width>
inline constexpr int weighted_pitch = width + row_padding;

/// In a warp's registers.
template <int rows, int width>
struct WeightedSums {
  static constexpr int own_rows = Sums<float, rows, width>::own_rows;

  Sums<float, rows, width> sums;
  float largest[own_rows];
  float totals[own_rows] = {};  ///< Of this thread's own weights.

  WeightedSums() {
#pragma unroll
    for (float& score : largest) score = math::lowest<float>;
  }

  /// Turns scores into weights, by which the caller is to add values to `sums`. Gives false if all would be
  /// 0, and `may_skip()`.
  template <int keys>
  bool weigh(Sums<float, rows, keys>& scores, const auto& may_skip) {
    constexpr float vanishing = 104;  // exp(-104) rounds to 0.
    float highest[own_rows];
    bool matters = false;
#pragma unroll
    for (int i = 0; i < own_rows; ++i) {
      highest[i] = scores.values[i][0];
#pragma unroll
      for (const float score : scores.values[i]) highest[i] = larger(highest[i], score);
      matters |= !(highest[i] - largest[i] < -vanishing);
    }
    if (!__any_sync(whole_warp, matters) && may_skip()) return false;
#pragma unroll
    for (int i = 0; i < own_rows; ++i) {
      highest[i] = larger(largest[i], combine_row(highest[i], [](float a, float b) { return larger(a, b); }));
      const float reference = reference_for(highest[i]);
      const float factor = weight_of(largest[i], reference);
      largest[i] = highest[i];
      totals[i] *= factor;
#pragma unroll
      for (float& sum : sums.values[i]) sum *= without_nan(factor);
#pragma unroll
      for (float& score : scores.values[i]) {
        const float weight = weight_of(score, reference);
        totals[i] += weight;
        score = without_nan(weight);
      }
    }
    return true;
  }

  void store(float* first) const {
    const auto at = [&](int row, int column) { return first + row * weighted_pitch<width> + column; };
    sums.store(at);
#pragma unroll
    for (int i = 0; i < own_rows; ++i) {
      const float total = combine_row(totals[i], [](float a, float b) { return a + b; });
      if (lane() % 4 == 0)
        *reinterpret_cast<Pack<float, 2>*>(at(sums.row_of(i), width)) = {largest[i], total};
    }
  }
};

/// A few columns of one row.
template <int width>
struct WeightedPack {
  static constexpr int count = 4;

  /// Combines the rows that `parts` sets of keys gave, which lie `stride` apart.
  WeightedPack(const float* row, int column, int parts, int stride) : WeightedPack(row, column) {
#pragma unroll 4
    for (int part = 1; part < parts; ++part) add(WeightedPack(row + part * stride, column));
  }

  void store(float* row, int column) const {
    *reinterpret_cast<Pack<float, count>*>(row + column) = sums;
    if (column == 0) *reinterpret_cast<Pack<float, 2>*>(row + width) = {largest, total};
  }

  Pack<float, count> results(bool zero_nan) const {
    const float factor = zero_nan && !(total > 0) ? 0 : 1 / total;
    Pack<float, count> results;
#pragma unroll
    for (int i = 0; i < count; ++i) results[i] = sums[i] * factor;
    return results;
  }

 private:
  WeightedPack(const float* row, int column)
      : sums(*reinterpret_cast<const Pack<float, count>*>(row + column)),
        largest(row[width]),
        total(row[width + 1]) {}

  void add(const WeightedPack& other) {
    const float highest = larger(largest, other.largest);
    const float own_factor = weight_of(largest, reference_for(highest));
    const float other_factor = weight_of(other.largest, reference_for(highest));
#pragma unroll
    for (int i = 0; i < count; ++i)
      sums[i] = sums[i] * without_nan(own_factor) + other.sums[i] * without_nan(other_factor);
    total = total * own_factor + other.total * other_factor;
    largest = highest;
  }

  Pack<float, count> sums;
  float largest;
  float total;
};

}  // namespace supple::cuda
