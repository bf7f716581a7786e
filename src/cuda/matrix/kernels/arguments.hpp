#pragma once

// The arguments of this folder's kernels. See math/kernels.hpp for what they do.

#include "cuda/kernels/elements.hpp"

namespace supple::cuda {

/// The most that one thread moves in one instruction.
inline constexpr int chunk_bytes = 16;

/// Sums pass through shared memory in rows that are longer by this many, which spreads them over its banks.
inline constexpr int row_padding = 8;

/// How the right side of a product lies in memory.
enum class Right : std::uint8_t {
  weights,     ///< By columns, in aligned chunks that are padded with zeros; and constant.
  by_columns,  ///< A column's elements are neighbours.
  by_rows,     ///< A row's are, if any.
};

/// The `Operands` follow, then for a convolution its `Sliding`, and last a `Part` with a `Strided` for each
/// part of the right side.
struct ProductArguments {
  int64_t rows;
  int64_t depth;
  int64_t tasks;        ///< Each is one split of the depth, for one tile.
  int64_t split_depth;  ///< A whole number of stages.
  Divisor splits;
  Divisor inner_tiles;
  Divisor outer_tiles;
  int64_t rows_are_inner;
  math::Address partials;  ///< A tile for each task, if there are several splits.
  const math::Origin* origins;
  const char* next_weights;  ///< To prefetch.
  int64_t next_bytes;
  const char* left_map;     ///< For a streamed product, unless it has to gather its left side.
  const char* left_origin;  ///< That map's address.
};

/// Some columns of a product, which have tiles of their own.
struct Part {
  int64_t first_column;
  int64_t end_column;
  int64_t first_tile;
  int64_t end_tile;
  const char* map;  ///< For a streamed product.
};

/// Of a block in a matrix-vector product.
inline constexpr int vector_warps = 4;
/// The longest row, in packs for each lane, that such a product can normalize too.
inline constexpr int most_normed_packs = 8;

inline constexpr int warpgroup_size = 4 * warp_size;
/// Of a stage in a streamed product: 128 bytes, which the tensor cores can read swizzled.
inline constexpr int streamed_depth = 64;
/// The last two coordinates of a left side's map each give so many bits of an offset in chunks.
inline constexpr int offset_bits = 30;

/// A `math::Window`.
struct Slide {
  Divisor outputs;
  Divisor taps;
  int64_t inputs;
  int64_t stride;
  int64_t dilation;
  int64_t pad_before;
  int64_t pad_after;
  int64_t pitch;  ///< The elements from one input position to the next.
};

/// For pooling, and for convolutions with few channels in a group. A `Sliding` follows, whose channels count
/// packs of the output's; and then the output and the epilogue's operands.
struct WindowArguments {
  int64_t packs;
  math::Address input;
  math::Address filter;  ///< `[group_inputs, taps..., filter_pitch]`.
  math::Address bias;
  int64_t filter_pitch;
  int64_t group_inputs;
  Divisor group_outputs;
  const math::Origin* origins;
};

/// The output's sizes follow, of which the last counts chunks, and then the input.
struct PadArguments {
  int64_t chunks;
  int64_t columns;  ///< Of the input.
  math::Address output;
};

/// The query, the key, the value, the output and the masks follow.
///
/// The heads that share their keys take turns in the rows of one matrix of scores.
struct AttentionArguments {
  int64_t rows;
  int64_t keys;
  int64_t depth;
  int64_t value_depth;
  int64_t tasks;  ///< Each is one split of the keys, for one tile.
  int64_t split_keys;
  Divisor splits;
  Divisor tiles[4];        ///< Along the batch, the key heads, the rows and the value's features.
  Divisor group;           ///< The heads that share their keys.
  math::Address partials;  ///< A tile for each task, if there are several splits.
  math::Address starts;    ///< If it is ragged.
  const math::Origin* origins;
  float scale;
  int zero_nan;
};

}  // namespace supple::cuda
