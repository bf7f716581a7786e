#pragma once

// The arguments of the kernels that work along lines and rows. See math/kernels.hpp for what they do.

#include "cuda/kernels/run.hpp"

namespace supple::cuda {

/// Lines `[outer, extent, inner]`, each cut into parts that a team of threads takes.
struct LineArguments {
  math::Address input;     ///< Absent if the elements are the `partials` of an earlier step.
  math::Address output;    ///< Absent if each part's result goes to `partials`.
  math::Address partials;  ///< `[outer, parts, inner]`
  int64_t segments;        ///< All parts of all lines.
  int64_t extent;
  int64_t part_length;
  Divisor parts;
  Divisor inner;
  std::int32_t team;  ///< A power of two.
  bool exclusive;
  bool reverse;
};
inline constexpr int partial_bytes = 16;

struct RowArguments {
  math::Address input;
  math::Address output;
  math::Address scale;
  math::Address bias;
  int64_t rows;
  int64_t columns;
  std::int32_t team;  ///< Threads for each row: a power of two, and a whole block if it is more than a warp.
  float epsilon;
  int64_t center;
};
inline constexpr int row_pack_size = 4;
inline constexpr int most_threads = 1024;

/// Each block takes `share` of the elements. The sizes follow, as divisors.
struct LocateArguments {
  math::Address input;
  math::Address output;
  math::Address totals;  ///< Of each block.
  int64_t elements;
  int64_t share;
  int64_t count;
  int64_t rank;
};

}  // namespace supple::cuda
