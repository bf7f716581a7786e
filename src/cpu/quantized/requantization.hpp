#pragma once

// The epilogues that keep a statically quantized network in bytes, in one sweep where a tape would take
// twenty.

#include <optional>

#include "math/tape.hpp"

namespace supple::cpu {

/// Rounds a product's results to uint8. It may then add the tape's input 1, also uint8, and round again.
/// The steps may be stored as the floats that they stand for.
struct Requantization {
  /// `clamp(round(x / scale) + zero_point, low, high)`. The last three are whole numbers that fit a byte.
  struct Rounding {
    float scale = 1;
    float zero_point = 0;
    float low = 0;
    float high = 0;
  };
  /// `(step - zero_point) * scale`
  struct Meaning {
    float scale = 1;
    float zero_point = 0;
  };
  struct Sum {
    Meaning own;
    Meaning addend;
    Rounding rounding;
  };

  Rounding rounding;
  std::optional<Sum> sum;
  std::optional<Meaning> floats;

  /// Nothing if the tape does anything else.
  static std::optional<Requantization> of(const math::Tape& tape);
};

}  // namespace supple::cpu
