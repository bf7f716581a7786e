#pragma once

// Winograd's minimal filtering: a short convolution is a product of polynomials, which takes only one
// multiplication at each of a few points. These are the transforms to those points and back.

#include <span>

#include "cpu/matrix/tile.hpp"

namespace supple::cpu {

/// Along one axis, `taps` weights and `points` inputs give `points - taps + 1` outputs.
struct WinogradAxis {
  int taps = 1;
  int points = 1;

  constexpr int outputs() const { return points - taps + 1; }

  /// In the order 0, a, -a, b, -b and so on, without the last point, which is infinity. Values near 1 keep
  /// the rounding errors small, and these few bits keep the transforms' factors exact.
  constexpr double point(int index) const {
    constexpr double magnitudes[][4] = {{1}, {0.625, 1.5}, {0.5, 1, 2}, {0.5, 0.75, 1.25, 2}};
    return index == 0 ? 0 : magnitudes[points / 2 - 2][(index - 1) / 2] * (index % 2 == 1 ? 1 : -1);
  }

  /// What a tap adds to the transformed filter at a point.
  constexpr double filter_factor(int index, int tap) const {
    if (index == points - 1) return tap == taps - 1 ? 1 : 0;
    double factor = 1;
    for (int i = 0; i < tap; ++i) factor *= point(index);
    for (int other = 0; other < points - 1; ++other) {
      if (other != index) factor /= point(index) - point(other);
    }
    return factor;
  }
};

inline constexpr int max_winograd_points = 36;

/// One tile's way back from its points, for at most one panel's columns.
struct WinogradOutput {
  const float* points = nullptr;  ///< A panel's width apart.
  int64_t columns = 0;
  /// How many lines of outputs exist, how many outputs in each, and the positions from a line to the next.
  int64_t height = 0;
  int64_t width = 0;
  int64_t pitch = 0;
  int64_t step = 1;  ///< From one output of a line to the next.
  const float* bias = nullptr;
  Rows<const float> addend;
  Ending ending;
  Rows<float> target;
};

/// The code for one shape of tile. Points, inputs and outputs are all numbered line by line.
struct WinogradForm {
  WinogradAxis down;
  WinogradAxis across;

  /// Transforms the channels at `inputs` into a row for each point, which it fills up to whole vectors.
  void (*transform_input)(const float* const* inputs, int64_t channels, Rows<float> points);

  /// Returns whether all the sums were finite.
  bool (*transform_output)(const WinogradOutput& output);

  /// Rounding errors more than double with each further pair of points, and grow with the number of channels
  /// that are summed. So a wide layer gets only as many points as save it half of its multiplications.
  bool is_accurate_for(int64_t channels) const {
    return channels <= 128 || across.points <= (across.taps == 3 ? 6 : 8);
  }

  int64_t points() const { return down.points * across.points; }
  int64_t taps() const { return down.taps * across.taps; }

  /// Those of the instruction set in use.
  static std::span<const WinogradForm> all();
};

}  // namespace supple::cpu
