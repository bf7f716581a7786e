#pragma once

#include "cuda/matrix/kernels/row_attention.cuh"
#include "cuda/matrix/kernels/tiled_attention.cuh"

namespace supple::cuda {

template <class Tape, class Q, class K, class V, class Output, class Tiling, class... Masks>
void attention(const AttentionArguments& attention, const Run& run) {
  using Weighted = WeightedPack<Tiling::width>;
  constexpr int packs = Tiling::width / Weighted::count;
  constexpr int pitch = weighted_pitch<Tiling::width>;
  constexpr int area = Tiling::rows * pitch;
  const auto& operands = after<AttentionOperands<Tape::inputs>>(attention);
  fetch_arguments(attention, sizeof operands);
  const int64_t tasks = attention.tasks;

#pragma unroll 1
  for (int64_t index = blockIdx.x; index < tasks; index += gridDim.x) {
    const AttentionTask<Tiling> task(attention, run, index);
    if (task.rows == 0) continue;
    const int splits = attention.splits.size;
    float* const partials = splits > 1 ? run.resolve<float>(attention.partials) : nullptr;
    const auto output = task.template rows_of<Output>(run, operands.tensors[0], task.start, task.feature);
    const bool zero_nan = attention.zero_nan;
    attend<Tape, Q, K, V, Tiling, Masks...>(attention, run, task);

    const auto for_each_pack = [&](const auto& work) {
#pragma unroll 1
      for (unsigned pack = threadIdx.x; pack < task.rows * packs; pack += Tiling::threads) {
        const int column = pack % packs * Weighted::count;
        if (column < task.features) work(pack / packs, column);
      }
    };
    const auto own_sums = [&](int row, int column) {
      return Weighted(reinterpret_cast<const float*>(shared_memory) + row * pitch, column, Tiling::slices,
                      area);
    };
    if (splits > 1) {
      for_each_pack([&](int row, int column) {
        own_sums(row, column).store(partials + index * area + row * pitch, column);
      });
      if (!is_last_to_arrive(run, task.tile, splits)) continue;
    }
    Screen screen;
    for_each_pack([&](int row, int column) {
      const Weighted sums =
          splits > 1 ? Weighted(partials + task.tile * splits * area + row * pitch, column, splits, area)
                     : own_sums(row, column);
      store(screen.narrow<Output>(sums.results(zero_nan)), output[row] + column, 1,
            least(task.features - column, Weighted::count));
    });
    screen.report(run);
    __syncthreads();
  }
}

}  // namespace supple::cuda
