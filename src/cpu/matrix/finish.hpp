#pragma once

// The most common epilogue in one sweep, where a tape would take one for each step and each check.

#include <optional>

#include "cpu/matrix/tile.hpp"
#include "math/tape.hpp"

namespace supple::cpu {

/// `relu(sums + addend)`, of which both steps are optional, with the Casts that its tensors need.
struct SimpleEpilogue {
  std::optional<DataType> addend;
  bool relu = false;
  DataType result = DataType::float32;
  bool is_watched = false;  ///< By the float status.

  /// Nothing if the tape does anything else.
  static std::optional<SimpleEpilogue> of(const math::Tape& tape);

  bool fits_tile() const { return !is_half(result) && !(addend && is_half(*addend)); }
};

/// A `SimpleEpilogue` that narrows.
struct Finish {
  struct Block {
    int64_t rows = 0;
    int64_t columns = 0;
    Rows<const float> sums;
    const void* addend = nullptr;
    int64_t addend_stride = 0;
    bool relu = false;
    void* results = nullptr;
    int64_t result_stride = 0;
  };

  /// Returns false if a value is not finite in the result's type. Null if
  /// the instruction set cannot store that type.
  bool (*loop)(const Block& block) = nullptr;
  SimpleEpilogue steps;

  static Finish of(const SimpleEpilogue& epilogue);
};

}  // namespace supple::cpu
