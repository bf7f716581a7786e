#pragma once

// What the forms of a product share: how a block finds its work.

#include "cuda/matrix/kernels/operands.cuh"
#include "cuda/matrix/kernels/sliding.cuh"
#include "cuda/matrix/kernels/tiles.cuh"

namespace supple::cuda {

/// Each has the batch's axes, and then rows and columns.
template <int rank, int inputs>
struct Operands {
  Divisor batch[rank - 2];
  Strided<rank> a;
  Strided<rank> bias;
  Strided<rank> tensors[inputs];  ///< The output, and the epilogue's operands.
};

/// A part of the right side.
template <int rank>
struct Side {
  Part part;
  Strided<rank> b;
};

/// One tile of the output, over one split of the depth.
template <int rank, int tile_rows, int tile_columns>
struct Task {
  /// `before_parts` is the last of the arguments before them.
  Task(const ProductArguments& product, const Divisor (&batch)[rank - 2], const auto& before_parts,
       int64_t index)
      : tile(index / product.splits) {
    first_depth = (index - tile * product.splits.size) * product.split_depth;
    depth = least(product.depth - first_depth, product.split_depth);

    const int64_t line = tile / product.inner_tiles;
    const int64_t matrix = line / product.outer_tiles;
    const int64_t inner = tile - line * product.inner_tiles.size;
    const int64_t outer = line - matrix * product.outer_tiles.size;
    item = position_of<rank>(matrix, batch);
    row = (product.rows_are_inner ? inner : outer) * tile_rows;
    rows = least<int64_t>(product.rows - row, tile_rows);

    const int64_t column_tile = product.rows_are_inner ? outer : inner;
    const Side<rank>* side = &after<Side<rank>>(before_parts);
    while (column_tile >= side->part.end_tile) ++side;
    b = &side->b;
    b_map = side->part.map;
    column_in_b = (column_tile - side->part.first_tile) * tile_columns;
    column = side->part.first_column + column_in_b;
    columns = least<int64_t>(side->part.end_column - column, tile_columns);
  }

  Position<rank> at(int64_t some_row, int64_t some_column) const {
    Position<rank> position = item;
    position.at[rank - 2] = some_row;
    position.at[rank - 1] = some_column;
    return position;
  }

  /// Null if there is none.
  template <class Sum>
  const Sum* find_bias(const Run& run, const Strided<rank>& bias, int own_column) const {
    return bias.head.address ? bias.template find<const Sum>(run, at(0, column + own_column)) : nullptr;
  }

  int64_t tile;
  Position<rank> item;
  int64_t row, column, first_depth, depth;
  int rows, columns;
  const Strided<rank>* b;
  const char* b_map;
  int64_t column_in_b;
};

/// The task's share of it.
inline void prefetch_next_weights(const ProductArguments& product, int64_t task) {
  const int64_t step = product.tasks * blockDim.x * line_bytes;
#pragma unroll 1
  for (int64_t byte = (task * blockDim.x + threadIdx.x) * line_bytes; byte < product.next_bytes; byte += step)
    prefetch_line(product.next_weights + byte);
}

}  // namespace supple::cuda
