#pragma once

// The loops around the integer tile, which turn floats into steps, and sums into results.

#include "cpu/matrix/tile.hpp"
#include "cpu/quantized/requantization.hpp"

namespace supple::cpu {

/// The sums of an `IntegerStrip`. Each stands for `sum * scale * factor + bias`.
struct SumBlock {
  std::int32_t* sums = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  const float* scales = nullptr;  ///< For each column.
  float factor = 1;
  const float* bias = nullptr;  ///< Optional.
};

/// The least and the greatest of some floats and 0. A NaN among them wins.
struct Extremes {
  float low = 0;
  float high = 0;
};

struct StepLoops {
  void (*find_extremes)(const float* x, int64_t count, Extremes& so_far);
  /// A NaN becomes the lowest step.
  void (*quantize)(const float* x, int64_t count, Requantization::Rounding how, std::uint8_t* steps);
  std::uint32_t (*add_up)(const std::uint8_t* steps, int64_t count);

  /// Takes from each sum its row's total times its column's zero point.
  void (*correct)(const SumBlock& block, const std::int32_t* row_totals, const std::int32_t* zero_points);
  /// The target may be where the sums are.
  void (*to_floats)(const SumBlock& block, Rows<float> target);
  void (*requantize)(const SumBlock& block, const Requantization& how, Rows<const std::uint8_t> addend,
                     void* target, int64_t stride);

  static const StepLoops& chosen();
};

}  // namespace supple::cpu
