#pragma once

#include <memory>

#include "math/tape.hpp"

namespace supple::cpu {

/// Where one input of a tape lies for a block of rows and columns. Strides are in elements. It has no
/// defaults, since clearing an array of these takes as long as a small tape does.
struct BlockInput {
  const void* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// A tape as a list of precompiled loops, which it runs over pieces that fit in the first-level cache.
class CompiledTape {
 public:
  explicit CompiledTape(const math::Tape& tape);
  ~CompiledTape();

  /// Evaluates the tape on `rows` by `columns` elements, in the calling thread and without allocating.
  /// `inputs` has one entry for each input of the tape. The output's columns are adjacent, and it may be the
  /// very elements of input 0.
  void run(const BlockInput* inputs, int64_t rows, int64_t columns, void* output,
           int64_t output_row_stride) const;

 private:
  struct Steps;
  std::unique_ptr<const Steps> steps_;
};

}  // namespace supple::cpu
