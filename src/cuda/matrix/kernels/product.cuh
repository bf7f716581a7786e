#pragma once

// The matrix product, which is also the convolution. A block sums one tile of the output, while the next
// stages of its operands are on their way to shared memory.

#include "cuda/matrix/kernels/left_sides.cuh"
#include "cuda/matrix/kernels/sums.cuh"

namespace supple::cuda {

/// See `Tiling` in tilings.hpp.
template <int rows_, int columns_, int depth_, int warp_rows_, int warp_columns_, int slices_, int stages_>
struct Tiling {
  static constexpr int rows = rows_, columns = columns_, depth = depth_, warp_rows = warp_rows_,
                       warp_columns = warp_columns_, slices = slices_, stages = stages_;
  static constexpr int row_warps = rows / warp_rows;
  static constexpr int column_warps = columns / warp_columns;
  static constexpr int threads = row_warps * column_warps * slices * warp_size;
  static constexpr int fillers = threads;
};

template <class T, class Tiling, Right right>
class Columns {
 public:
  static constexpr bool by_rows = right == Right::by_rows;
  using Stage = Tile<T, by_rows ? Tiling::columns : Tiling::depth>;

  Columns(const Run& run, const auto& task)
      : matrix_{task.b->template find<const T>(run, task.at(0, task.column_in_b)),
                by_rows ? task.b->row_stride() : task.b->column_stride(),
                by_rows ? task.b->column_stride() : 1},
        columns_(task.columns) {}

  void fill(Stage tile, int64_t k, int64_t left) const {
    if constexpr (by_rows) {
      tile.template fill<Tiling::depth, Tiling::threads>(matrix_, k, 0, left, columns_);
    } else {
      tile.template fill<Tiling::columns, Tiling::threads, right == Right::weights>(matrix_, 0, k, columns_,
                                                                                    left);
    }
  }

 private:
  Matrix<T> matrix_;
  int columns_;
};

/// Leaves a task's sums in shared memory, with a plane of padded rows for each slice. Calls `enter` once the
/// first weights are on their way, with `entering` before it and `entered` after.
template <class A, class B, class Sum, class Tiling, Right right>
void sum_tile(const auto& task, const auto& a, const Columns<B, Tiling, right>& b, const auto& entering,
              const auto& entered) {
  using Stage = typename Columns<B, Tiling, right>::Stage;
  constexpr int depth = Tiling::depth;
  constexpr int stages = Tiling::stages;
  constexpr int a_bytes = Tiling::rows * depth * sizeof(A);
  constexpr int stage_bytes = a_bytes + Tiling::columns * depth * sizeof(B);
  const auto a_tile = [](int stage) { return Tile<A, depth>(shared_memory + stage * stage_bytes); };
  const auto b_tile = [](int stage) { return Stage(shared_memory + stage * stage_bytes + a_bytes); };
  const auto fill = [&](const auto& side, auto tile, int64_t k) {
    if (k < task.depth) side.fill(tile, task.first_depth + k, task.depth - k);
  };

  constexpr bool is_constant = right == Right::weights;
  if constexpr (is_constant) {
#pragma unroll 1
    for (int stage = 0; stage < stages - 1; ++stage) fill(b, b_tile(stage), stage * depth);
  }
  entering();
  enter();
#pragma unroll 1
  for (int stage = 0; stage < stages - 1; ++stage) {
    fill(a, a_tile(stage), stage * depth);
    if constexpr (!is_constant) fill(b, b_tile(stage), stage * depth);
    commit_copies();
  }
  entered();

  constexpr int slice_depth = depth / Tiling::slices;
  const unsigned warp = threadIdx.x / warp_size;
  const unsigned row = warp % Tiling::row_warps * Tiling::warp_rows;
  const unsigned column = warp / Tiling::row_warps % Tiling::column_warps * Tiling::warp_columns;
  const unsigned slice = Tiling::slices > 1 ? warp / (Tiling::row_warps * Tiling::column_warps) : 0;
  Sums<Sum, Tiling::warp_rows, Tiling::warp_columns> sums;
  int stage = 0;
  int spent = stages - 1;
#pragma unroll 1
  for (int64_t k = 0; k < task.depth; k += depth) {
    await_copies<stages - 2>();
    fill(a, a_tile(spent), k + (stages - 1) * depth);
    fill(b, b_tile(spent), k + (stages - 1) * depth);
    commit_copies();
    const unsigned first = slice * slice_depth;
    sums.template add_product<slice_depth, right == Right::by_rows>(
        a_tile(stage).from(row, first),
        right == Right::by_rows ? b_tile(stage).from(first, column) : b_tile(stage).from(column, first));
    spent = stage;
    stage = stage == stages - 1 ? 0 : stage + 1;
  }

  await_copies();
  constexpr int pitch = Tiling::columns + row_padding;
  Sum* const plane = reinterpret_cast<Sum*>(shared_memory) + (slice * Tiling::rows + row) * pitch + column;
  sums.store([&](int i, int j) { return plane + i * pitch + j; });
  __syncthreads();
}

template <int count, class Sum>
Pack<Sum, count> add_planes(const Sum* first, int planes, int stride) {
  auto total = *reinterpret_cast<const Pack<Sum, count>*>(first);
#pragma unroll 4
  for (int plane = 1; plane < planes; ++plane) {
    const auto more = *reinterpret_cast<const Pack<Sum, count>*>(first + plane * stride);
#pragma unroll
    for (int i = 0; i < count; ++i) total[i] += more[i];
  }
  return total;
}

/// `axes` counts a convolution's spatial ones. `rank` is that of the `Operands`.
template <class Tape, class A, class B, class Sum, class Tiling, Right right, int rank, int axes>
void product(const ProductArguments& product, const Run& run) {
  using Left = typename LeftSide<A, Tiling, axes>::Type;
  // On the way out a thread keeps to one pack of columns, and a warp writes whole lines.
  constexpr int count = suits_tensor_cores<A, B> ? chunk_size<A> : chunk_size<Sum>;
  constexpr int packs = Tiling::columns / count;
  constexpr int pitch = Tiling::columns + row_padding;
  constexpr int area = Tiling::rows * Tiling::columns;
  constexpr int rows_at_once = Tiling::threads / packs;
  const int column = threadIdx.x % packs * count;
  const int first_row = threadIdx.x / packs;
  const auto& operands = after<Operands<rank, Tape::inputs>>(product);
  fetch_arguments(product, sizeof operands + axes * sizeof(Slide) + sizeof(Side<rank>));

#pragma unroll 1
  for (int64_t index = blockIdx.x; index < product.tasks; index += gridDim.x) {
    const Task<rank, Tiling::rows, Tiling::columns> task(product, operands.batch,
                                                         Left::last_argument(operands), index);
    const int valid = up_to(count, task.columns - column);
    Finisher<Tape, Sum, count> finisher(run, product.origins, operands.tensors,
                                        task.at(task.row, task.column + column), valid);
    const Sum* const bias = task.template find_bias<Sum>(run, operands.bias, column);
    const int splits = product.splits.size;
    Sum* const partials = splits > 1 ? run.resolve<Sum>(product.partials) + column : nullptr;
    const int rows = valid > 0 ? task.rows : 0;
    const auto for_each_row = [&](const auto& work) {
#pragma unroll 1
      for (int row = first_row; row < rows; row += rows_at_once) work(row);
    };
    typename decltype(finisher)::Others others;
    sum_tile<A, B, Sum>(
        task, Left(run, operands, task), Columns<B, Tiling, right>(run, task),
        [&] { prefetch_next_weights(product, index); },
        [&] {
          finisher.load_bias(bias);
          if (first_row < rows) others = finisher.fetch(first_row);
          if constexpr (Tape::inputs > 1 && rows_at_once < Tiling::rows)
            for_each_row([&](int row) { finisher.prefetch(row); });
        });

    const auto own_sums = [&](int row) {
      return add_planes<count>(reinterpret_cast<const Sum*>(shared_memory) + row * pitch + column,
                               Tiling::slices, Tiling::rows * pitch);
    };
    if (splits > 1) {
      for_each_row([&](int row) {
        *reinterpret_cast<Pack<Sum, count>*>(partials + index * area + row * Tiling::columns) = own_sums(row);
      });
      if (!is_last_to_arrive(run, task.tile, splits)) continue;
    }
    for_each_row([&](int row) {
      const auto current = others;
      if (rows_at_once < Tiling::rows && row + rows_at_once < rows)
        others = finisher.fetch(row + rows_at_once);
      finisher.finish(
          splits > 1
              ? add_planes<count>(partials + task.tile * splits * area + row * Tiling::columns, splits, area)
              : own_sums(row),
          current, row);
    });
    __syncthreads();
  }
}

}  // namespace supple::cuda
