#pragma once

// The arguments of the kernels that work element by element. See math/kernels.hpp for what they do.

#include "cuda/kernels/run.hpp"

namespace supple::cuda {

struct WalkHead {
  int64_t pieces;
  int64_t columns;  ///< The size of the last axis.
};

struct WalkOperand {
  math::Address address;
  int64_t width;
};

/// A walk over the inputs follows.
struct MapArguments {
  math::Address output;
  const math::Origin* origins;
};

/// A walk over the source and the target follows, with a position for each matrix.
struct TransposeArguments {
  int64_t rows;     ///< Along which the source is dense.
  int64_t columns;  ///< Along which the target is.
  int64_t source_stride;
  int64_t target_stride;
  Divisor row_tiles;
  Divisor column_tiles;
};
inline constexpr int transpose_tile = 32;

/// The values follow, unless they are 0, 1, 2 and so on.
struct WriteArguments {
  math::Address output;
  int64_t count;
};

/// An `IndexedAxis` follows for each index, and then a walk over the data and the indices.
struct RouteArguments {
  math::Address dense;    ///< The output, or the updates.
  math::Address winners;  ///< For a scatter that replaces: a position for each of the data's elements.
  math::Address data;
};

struct IndexedAxis {
  int64_t extent;
  int64_t stride;
};

/// How a scatter that replaces lets the last update of each element win.
enum class ScatterPass : std::uint8_t { clear, bid, store };

struct PrefetchArguments {
  math::Address source;
  int64_t bytes;
};

}  // namespace supple::cuda
