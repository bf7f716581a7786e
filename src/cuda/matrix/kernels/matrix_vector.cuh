#pragma once

#include "cuda/kernels/rows.cuh"
#include "cuda/matrix/kernels/tasks.cuh"

namespace supple::cuda {

/// Does the work of the norm before a matrix-vector product, in each block, and leaves the row in `tile`.
/// Calls `enter`.
template <class A, int line, int lines>
void normalize_into(const Tile<A, line>& tile, const Run& run) {
  constexpr int threads = vector_warps * warp_size;
  using Share = RowShare<divide_up(line * lines, threads * row_pack_size), true>;
  const RowArguments row = *static_cast<const RowArguments*>(run.norm);
  const A* const input = run.resolve<const A>(row.input);
  A* const output = run.resolve<A>(row.output);
  const auto place_in_tile = [&](unsigned column) -> auto& {
    return tile.template pack<row_pack_size>(column / line, column % line);
  };
  const Share share(row.columns, threads);
  const Norm<Share> norm(row, share, run);
  for (int column = row.columns + threadIdx.x * row_pack_size; column < line * lines;
       column += threads * row_pack_size)
    place_in_tile(column) = {};
  enter();
  typename Share::template Values<A> values;
  values.fetch(share, input);
  norm.template apply<A>(share, values, row.center != 0, run, [&](const auto& results, const auto& place) {
    place_in_tile(place.column) = results;
    if (blockIdx.x == 0) store(results, output + place.column);
  });
}

/// One row times weights. A warp takes some `columns`, and has `ahead` packs of each in each thread's
/// registers before the kernel before has ended. The row passes through shared memory, in as many lines.
template <class Tape, class A, class B, int ahead, int columns, int rank>
void matrix_vector(const ProductArguments& product, const Run& run) {
  constexpr int count = least(chunk_size<A>, chunk_size<B>);
  constexpr int line = warp_size * count;
  const Tile<A, line> tile(shared_memory);
  const int first_column = threadIdx.x / warp_size * columns;
  const int lane = threadIdx.x % warp_size;
  const auto& operands = after<Operands<rank, Tape::inputs>>(product);
  fetch_arguments(product, sizeof operands + sizeof(Side<rank>));
  const int64_t tasks = product.tasks;
  bool has_row = false;

#pragma unroll 1
  for (int64_t index = blockIdx.x; index < tasks; index += gridDim.x) {
    const Task<rank, 1, vector_warps * columns> task(product, operands.batch, operands, index);
    const A* const a = operands.a.template find<const A>(run, task.item);
    const B* const b = task.b->template find<const B>(run, task.at(lane * count, task.column_in_b));
    const int64_t pitch = task.b->column_stride();
    const int own_column = least(first_column + lane % columns, task.columns - 1);
    const float* const bias = task.template find_bias<float>(run, operands.bias, own_column);
    Finisher<Tape, float, 1> finisher(run, product.origins, operands.tensors,
                                      task.at(0, task.column + own_column), 1);
    typename decltype(finisher)::Others others;

    float sums[columns][2] = {};
    int64_t k = 0;
#pragma unroll 1
    do {
      const int left = up_to(ahead * line, task.depth - k);
      Fetched<B, count> weights[columns][ahead] = {};
#pragma unroll
      for (int j = 0; j < columns; ++j) {
        const B* const column = b + least(first_column + j, task.columns - 1) * pitch + k;
#pragma unroll
        for (int i = 0; i < ahead; ++i) {
          if (i * line + lane * count < left) weights[j][i] = fetch_aligned<count>(column + i * line);
        }
      }
      if (k == 0) prefetch_next_weights(product, index);
      if (ahead > most_normed_packs || run.norm == nullptr) {
        if (k == 0) enter();
        if (has_row) __syncthreads();
        tile.template fill<ahead, vector_warps * warp_size>(
            reinterpret_cast<std::uint64_t>(a) % chunk_bytes == 0, 1, [&](int row) {
              const int first = row * line + tile.own_column();
              return Chunk<A>{a + k + first, up_to(chunk_size<A>, left - first)};
            });
        commit_copies();
      } else if (!has_row) {
        if constexpr (ahead <= most_normed_packs) normalize_into<A, line, ahead>(tile, run);
      }
      has_row = true;
      if (k == 0) {
        finisher.load_bias(bias);
        others = finisher.fetch(0);
      }
      await_copies();
#pragma unroll
      for (int i = 0; i < ahead; ++i) {
        const Pack<float, count> inputs = convert<float>(tile.template pack<count>(i, lane * count));
#pragma unroll
        for (int j = 0; j < columns; ++j) {
#pragma unroll
          for (int n = 0; n < count; ++n) sums[j][n % 2] += inputs[n] * convert<float>(weights[j][i][n]);
        }
      }
      k += ahead * line;
    } while (k < task.depth);

    float own_sum = 0;
#pragma unroll
    for (int j = 0; j < columns; ++j) {
      const float sum = sum_team(sums[j][0] + sums[j][1], warp_size);
      if (lane == j) own_sum = sum;
    }
    if (lane < columns && first_column + lane < task.columns) finisher.finish({own_sum}, others, 0);
  }
}

}  // namespace supple::cuda
