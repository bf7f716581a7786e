#pragma once

// A Fourier transform of `lanes * phases` points, in two steps.
//
// The filter of bin `lanes * j + k` is that of bin `k`, with each tap `n` turned by `j * n / phases` of a
// circle. Taps that lie `phases` apart turn alike. So the first vector of bins is summed for each phase, and
// every other vector is a weighted sum of those.

#include "cpu/matrix/tile.hpp"

namespace supple::cpu {

inline constexpr int frames_together = 4;

struct FourierBlock {
  int64_t bins = 0;
  int64_t phases = 0;
  const float* filters = nullptr;  ///< `[phase, tap, real or imaginary, lane]`.
  const float* turns = nullptr;    ///< A cosine and a sine for each phase.
  int64_t count = 0;               ///< Of frames. The rest must be readable all the same.
  const float* frames[frames_together] = {};
  float* scratch = nullptr;  ///< For two vectors of each frame and phase.
  Rows<float> results;       ///< The real parts, then the imaginary ones.
};

/// The code for one instruction set.
struct FourierLoops {
  int64_t lanes = 0;
  /// Returns whether the results are finite.
  bool (*transform)(const FourierBlock& block) = nullptr;

  static const FourierLoops& chosen();
};

}  // namespace supple::cpu
