#pragma once

#include "cpu/matrix/tile.hpp"

namespace supple::cpu {

/// Attention's softmax, in two steps: the division waits for the weighted values, which are fewer.
struct Weighting {
  /// Replaces each score by `exp(score - its row's largest)`, and gives what to multiply each row's result
  /// by. Rows are padded to whole vectors.
  void (*exponentiate)(Rows<float> scores, int64_t rows, int64_t columns, bool zero_nan, float* factors);
  void (*scale_rows)(Rows<float> values, int64_t rows, int64_t columns, const float* factors);

  /// The columns, from the start of a vector, outside which an added mask leaves no weight in any row.
  Range (*find_unmasked)(Rows<const float> mask, int64_t rows, int64_t columns);
  /// `count` is of whole vectors.
  bool (*all_finite)(const float* values, int64_t count);

  /// Those of the instruction set in use.
  static const Weighting& chosen();
};

}  // namespace supple::cpu
