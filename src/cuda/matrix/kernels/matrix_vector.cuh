#pragma once

#include "cuda/kernels/teams.cuh"
#include "cuda/matrix/kernels/tasks.cuh"

namespace supple::cuda {

/// One row times weights. A warp takes a column, and has `ahead` packs of it in each thread's registers
/// before the kernel before has ended. The row passes through shared memory, in as many lines.
template <class Tape, class A, class B, int ahead, int rank>
void matrix_vector(const ProductArguments& product, const Run& run) {
  constexpr int count = least(chunk_size<A>, chunk_size<B>);
  constexpr int line = warp_size * count;
  const Tile<A, line> tile(shared_memory);
  const int own_column = threadIdx.x / warp_size;
  const int own_depth = threadIdx.x % warp_size * count;
  const auto& operands = after<Operands<rank, Tape::inputs>>(product);
  fetch_arguments(product, sizeof operands + sizeof(Side<rank>));

#pragma unroll 1
  for (int64_t index = blockIdx.x; index < product.tasks; index += gridDim.x) {
    const Task<rank, 1, vector_columns> task(product, operands.batch, operands, index);
    const int column = least(own_column, task.columns - 1);
    const A* const a = operands.a.template find<const A>(run, task.item);
    const B* const b = task.b->template find<const B>(run, task.at(own_depth, task.column_in_b + column));
    const float* const bias = task.template find_bias<float>(run, operands.bias, column);
    Finisher<Tape, float, 1> finisher(run, product.origins, operands.tensors,
                                      task.at(0, task.column + column), 1);
    float sums[2] = {};
#pragma unroll 1
    for (int64_t k = 0; k < task.depth; k += ahead * line) {
      const int left = up_to(ahead * line, task.depth - k);
      Pack<B, count> weights[ahead] = {};
#pragma unroll
      for (int i = 0; i < ahead; ++i) {
        if (i * line + own_depth < left)
          weights[i] = *reinterpret_cast<const Pack<B, count>*>(b + k + i * line);
      }
      if (k == 0) {
        prefetch_next_weights(product, index);
        enter();
        finisher.load_bias(bias);
      }
      tile.template fill<ahead, vector_columns * warp_size>(
          reinterpret_cast<std::uint64_t>(a) % chunk_bytes == 0, 1, [&](int row) {
            const int first = row * line + tile.own_column();
            return Chunk<A>{a + k + first, up_to(chunk_size<A>, left - first)};
          });
      commit_copies();
      await_copies();
#pragma unroll
      for (int i = 0; i < ahead; ++i) {
        const Pack<A, count> inputs = tile.template pack<count>(i, own_depth);
#pragma unroll
        for (int n = 0; n < count; ++n)
          sums[n % 2] += convert<float>(inputs[n]) * convert<float>(weights[i][n]);
      }
      __syncthreads();
    }
    const float sum = sum_team(sums[0] + sums[1], warp_size);
    if (own_depth == 0 && own_column < task.columns) finisher.finish({sum}, 0);
  }
}

}  // namespace supple::cuda
