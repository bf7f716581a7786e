#pragma once

#include "cuda/kernels/walk.cuh"

namespace supple::cuda {

template <class Word, int rank, int count>
void copy(const Walk<rank, 2>& walk, const Run& run) {
  walk.template for_each_piece<count>(run, [](const Piece<2>& piece) {
    piece.template store<1>(piece.template load<Word, count, 0>().pack());
  });
}

/// Through shared memory, so that both the reads and the writes of a warp are neighbours.
template <class Word, int rank>
void transpose(const TransposeArguments& arguments, const Run& run) {
  constexpr int size = transpose_tile;
  __shared__ Word tile[size][size + 1];  // The odd pitch spreads a column over the banks.
  const auto [rows, columns, source_stride, target_stride, row_tiles, column_tiles] = arguments;
  const auto& matrices = after<Walk<rank, 2>>(arguments);
  const int x = threadIdx.x % size;
  enter();
  for (int64_t number = blockIdx.x; number < matrices.head.pieces * row_tiles.size * column_tiles.size;
       number += gridDim.x) {
    const int64_t band = number / column_tiles;
    const int64_t matrix = band / row_tiles;
    const int64_t column = (number - band * column_tiles.size) * size;
    const int64_t row = (band - matrix * row_tiles.size) * size;
    const Piece<2> piece = matrices.template piece<1>(run, matrix);
    const auto* source = reinterpret_cast<const Word*>(piece.starts[0]);
    auto* target = reinterpret_cast<Word*>(piece.starts[1]);
#pragma unroll
    for (int y = threadIdx.x / size; y < size; y += usual_threads / size) {
      if (row + x < rows && column + y < columns) tile[y][x] = source[(column + y) * source_stride + row + x];
    }
    __syncthreads();
#pragma unroll
    for (int y = threadIdx.x / size; y < size; y += usual_threads / size) {
      if (row + y < rows && column + x < columns) target[(row + y) * target_stride + column + x] = tile[x][y];
    }
    __syncthreads();
  }
}

template <bool has_values>
void write(const WriteArguments& arguments, const Run& run) {
  auto* const output = run.resolve<int64_t>(arguments.output);
  enter();
  for_each_index(arguments.count,
                 [&](int64_t i) { output[i] = has_values ? (&after<int64_t>(arguments))[i] : i; });
}

}  // namespace supple::cuda
