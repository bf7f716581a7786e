#pragma once

#include <memory>

#include "math/tape.hpp"

namespace supple::cpu {

/// Where one input of a tape lies for a block of rows and columns. Strides are in elements.
struct BlockInput {
  const void* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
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
