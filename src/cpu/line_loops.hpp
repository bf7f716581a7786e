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
  DataType output_type;  ///< It counts only if it is a 16-bit float.
};

/// So many running values fit in the first-level cache.
inline constexpr int64_t max_block_lines = 1024;

struct LineLoops {
  /// Each line's result goes to `output[outer * whole.inner + inner]`.
  void (*reduce)(LineBlock block, math::Finish finish);
  /// The output is laid out as the input is.
  void (*accumulate)(LineBlock block, bool exclusive, bool reverse);
};

/// For an input of `type`, combined in its compute type.
/// Throws `UnsupportedError` for a type that lines are not combined in.
LineLoops line_loops(math::Reducer reducer, DataType type);

}  // namespace supple::cpu
