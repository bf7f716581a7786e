#pragma once

// The precompiled loops of Reduce and Accumulate.

#include "math/kernels.hpp"

namespace supple::cpu {

/// Some of the lines of a dense `[outer, extent, inner]` tensor, or a part of each.
struct LineBlock {
  math::Lines whole;  ///< Gives the input's strides.
  math::Lines part;  ///< How far the block reaches along each axis. Its `inner` is at most `max_block_lines`.
  const void* input;
  void* output;
};

/// So many running values fit in the first-level cache.
inline constexpr int64_t max_block_lines = 1024;

struct LineLoops {
  /// Each line's result goes to `output[outer * whole.inner + inner]`.
  void (*reduce)(const LineBlock& block, math::Finish finish);
  /// The output is laid out as the input is.
  void (*accumulate)(const LineBlock& block, bool exclusive, bool reverse);
};

/// Throws `UnsupportedError` for a type that lines are not combined in.
LineLoops line_loops(math::Reducer reducer, DataType type);

}  // namespace supple::cpu
