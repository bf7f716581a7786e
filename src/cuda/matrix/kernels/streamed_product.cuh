#pragma once

// The product with 16-bit weights on compute capability 9.0. A block stays for many tiles. Its first
// warpgroup streams their operands through a ring of stages, and the others multiply. Two teams of those take
// turns, so that one's epilogue runs beside the other's sums.

#include "cuda/matrix/kernels/left_sides.cuh"
#include "cuda/matrix/kernels/pipeline.cuh"

namespace supple::cuda {

/// See `Tiling` in tilings.hpp. Registers are redistributed unless their counts are 0.
template <int rows_, int columns_, int group_rows_, int teams_, int stages_, int filler_registers_,
          int team_registers_>
struct StreamedTiling {
  static constexpr int rows = rows_, columns = columns_, depth = streamed_depth, group_rows = group_rows_,
                       teams = teams_, stages = stages_, filler_registers = filler_registers_,
                       team_registers = team_registers_;
  static constexpr int fillers = warpgroup_size;
  static constexpr int team_threads = rows / group_rows * warpgroup_size;
  static constexpr int left_bytes = rows * depth * 2;
  static constexpr int right_bytes = columns * depth * 2;
};

/// A thread's place in the ring.
template <class Tiling>
class Ring {
 public:
  static void start(int filling_threads) {
    constexpr int team_warps = Tiling::team_threads / warp_size;
    const int number = threadIdx.x;
    if (number < 2 * Tiling::stages + 2)
      barrier(number).start(number < Tiling::stages ? filling_threads : team_warps);
    fence_for_engines();
    __syncthreads();
  }

  /// Its phases end as the other team finishes its sums.
  static Barrier turn(int team) { return barrier(2 * Tiling::stages + team); }

  char* left() const { return shared_memory + stage_ * stage_bytes; }
  char* right() const { return left() + Tiling::left_bytes; }
  Barrier full() const { return barrier(stage_); }
  Barrier empty() const { return barrier(Tiling::stages + stage_); }
  void await_full() const { full().await(parity_); }
  void await_empty() const { empty().await(parity_ ^ 1); }

  void advance() {
    if (++stage_ < Tiling::stages) return;
    stage_ = 0;
    parity_ ^= 1;
  }

  void skip(unsigned stages) {
    parity_ ^= (stage_ + stages) / Tiling::stages % 2;
    stage_ = (stage_ + stages) % Tiling::stages;
  }

 private:
  static constexpr int stage_bytes = Tiling::left_bytes + Tiling::right_bytes;

  static Barrier barrier(int number) {
    return Barrier(shared_address(shared_memory) + Tiling::stages * stage_bytes +
                   number * sizeof(std::uint64_t));
  }

  unsigned stage_ = 0;
  unsigned parity_ = 0;
};

/// The left side by the copy engine, from one thread. A map holds an address and sizes, but one map has to
/// serve all runs. So it has as many rows as a tile, of which a short tile takes the last, and two more axes
/// that reach every chunk of memory.
template <class Tiling>
class MappedRows {
 public:
  static constexpr int engine_bytes = Tiling::left_bytes;

  MappedRows(const ProductArguments& product, const Run& run, const auto& operands, const auto& task)
      : map_(product.left_map), row_(Tiling::rows - task.rows) {
    const char* const first = operands.a.template find<const char>(run, task.at(task.row - row_, 0));
    chunks_ =
        (reinterpret_cast<std::uint64_t>(first) - reinterpret_cast<std::uint64_t>(product.left_origin)) /
        chunk_bytes;
  }

  void fill(const Ring<Tiling>& ring, int k, int /*left*/) const {
    ring.full().copy_box(ring.left(), map_, k, row_, chunks_ % (1 << offset_bits), chunks_ >> offset_bits);
  }

 private:
  const char* map_;
  int row_;
  std::uint64_t chunks_;
};

/// The left side by all the fillers.
template <class T, class Tiling, class Left>
class Gathered {
 public:
  static constexpr int engine_bytes = 0;

  Gathered(const ProductArguments& /*product*/, const Run& run, const auto& operands, const auto& task)
      : left_(run, operands, task) {}

  void fill(const Ring<Tiling>& ring, int k, int left) const {
    left_.fill(Tile<T, Tiling::depth>(ring.left()), k, left);
    if (!left_.is_aligned()) __threadfence_block();
    ring.full().arrive_after_copies();
  }

 private:
  Left left_;
};

/// The first stages of weights are on their way before the kernel before has ended.
template <class Tiling, class Left>
void stream_operands(const ProductArguments& product, const Run& run, const auto& operands,
                     const auto& task_at) {
  const int depth = product.depth;
  const int64_t tasks = product.tasks;
  const char* acquired = nullptr;
  Ring<Tiling> ring;
#pragma unroll 1
  for (int64_t index = blockIdx.x; index < tasks; index += gridDim.x) {
    const auto task = task_at(index);
    const auto fill_right = [&](const Ring<Tiling>& place, int k) {
      if (threadIdx.x != 0) return;
      place.full().arrive_expecting(Tiling::right_bytes + Left::engine_bytes);
      place.full().copy_box(place.right(), task.b_map, k, 0, task.column_in_b / 8, 0);
    };
    if (threadIdx.x == 0 && task.b_map != acquired) acquire_map(acquired = task.b_map);
    const int early = index == blockIdx.x ? least(depth, Tiling::stages * Tiling::depth) : 0;
    Ring<Tiling> ahead;
#pragma unroll 1
    for (int k = 0; k < early; k += Tiling::depth, ahead.advance()) fill_right(ahead, k);
    const Left left(product, run, operands, task);
    if (early > 0) enter();
#pragma unroll 1
    for (int k = 0; k < depth; k += Tiling::depth, ring.advance()) {
      if (k >= early) {
        ring.await_empty();
        fill_right(ring, k);
      }
      left.fill(ring, k, depth - k);
    }
  }
}

/// A warpgroup's rows of a tile. `Multiply::add` adds 64 rows by all columns, over a depth of 16.
///
/// The map of the weights permutes their columns, such that a thread ends up with packs of 8 neighbours, and
/// the sums go from its registers straight to the output.
template <class Tiling, class Multiply>
class StreamedSums {
 public:
  static constexpr int count = 8;

  /// Calls `issued` when the tensor cores have been given all of it.
  void sum(Ring<Tiling>& ring, int depth, int first_row, bool is_gathered, const auto& issued) {
    const auto release = [](const Ring<Tiling>& place) {
      if (threadIdx.x % warp_size == 0) place.empty().arrive();
    };
    Ring<Tiling> previous;
#pragma unroll 1
    for (int k = 0; k < depth; k += Tiling::depth) {
      ring.await_full();
      if (is_gathered) fence_for_engines();
      const std::uint64_t left = describe_tile(ring.left() + first_row * row_bytes);
      const std::uint64_t right = describe_tile(ring.right());
      begin_products();
#pragma unroll
      for (int chunk = 0; chunk < row_bytes / chunk_bytes; chunk += 2) {
#pragma unroll
        for (int band = 0; band < bands; ++band)
          Multiply::add(values_[band], left + band * band_rows * row_bytes / chunk_bytes + chunk,
                        right + chunk, k + chunk);
      }
      commit_products();
      await_products<1>();
      if (k > 0) release(previous);
      previous = ring;
      ring.advance();
    }
    issued();
    await_products<0>();
    release(previous);
#pragma unroll
    for (auto& band : values_) {
#pragma unroll
      for (float& value : band) pin(value);
    }
  }

  /// The thread's first row is `own_row`. It works through squares of 64 in a loop, which keeps the code
  /// short.
  template <bool is_plain>
  void finish(const auto& finisher, const float* bias, int own_row, int rows, int columns) const {
    const int own_column = threadIdx.x % 4 * count;
#pragma unroll 1
    for (int square = 0; square < bands * squares; ++square) {
      const int row = own_row + square / squares * band_rows;
      const int column = own_column + square % squares * band_rows;
      if (row >= rows || column >= columns) continue;

      Pack<float, count> sums[2][2] = {};
      decltype(finisher.fetch(0)) others[2][2];
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const int nearest = least(column + 32 * j, columns - count);
        if (bias != nullptr)
          sums[0][j] =
              (is_plain ? fetch_aligned<count>(bias + nearest) : fetch<count>(bias + nearest)).pack();
#pragma unroll
        for (int i = 0; i < 2; ++i)
          others[i][j] = finisher.template fetch<is_plain>(least(row + 8 * i, rows - 1), nearest);
      }
      add_square(square, sums);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          if (row + 8 * i < rows && column + 32 * j < columns)
            finisher.template finish_biased<is_plain>(sums[i][j], others[i][j], row + 8 * i, column + 32 * j);
        }
      }
    }
  }

  /// Starts loading the epilogue's operands into the cache, where four lanes share each row.
  static void prefetch(const auto& finisher, int own_row, int rows, int columns) {
    const int column = threadIdx.x % 4 * band_rows;
#pragma unroll
    for (int i = 0; i < 2 * bands; ++i) {
      const int row = own_row + i % 2 * 8 + i / 2 * band_rows;
      if (row < rows && column < columns) finisher.prefetch(row, column);
    }
  }

 private:
  static constexpr int band_rows = 64;
  static constexpr int bands = Tiling::group_rows / band_rows;
  static constexpr int squares = Tiling::columns / band_rows;
  static constexpr int row_bytes = 2 * Tiling::depth;

  /// Both rows of `sums` become the first plus the square's own. Registers have no indices, so it branches.
  void add_square(int square, Pack<float, count> (&sums)[2][2]) const {
#pragma unroll
    for (int known = 0; known < bands * squares; ++known) {
      if (known != square) continue;
      asm volatile("");
#pragma unroll
      for (int n = 4 * count - 1; n >= 0; --n) {
        const int i = n / (2 * count), j = n / count % 2, column = n % count;
        const int eight = column / 2 * (Tiling::columns / 32) + known % squares * 2 + j;
        sums[i][j][column] = sums[0][j][column] + values_[known / squares][4 * eight + 2 * i + column % 2];
      }
    }
  }

  float values_[bands][Tiling::columns / 2];
};

template <class Tape, class T, class Tiling, class Multiply, int rank, int axes>
void streamed_product(const ProductArguments& product, const Run& run) {
  using Left = typename LeftSide<T, Tiling, axes>::Type;
  const auto& operands = after<Operands<rank, Tape::inputs>>(product);
  fetch_arguments(product, sizeof operands + axes * sizeof(Slide) + sizeof(Side<rank>));
  const auto task_at = [&](int64_t index) {
    return Task<rank, Tiling::rows, Tiling::columns>(product, operands.batch, Left::last_argument(operands),
                                                     index);
  };
  const bool is_gathered =
      axes > 0 || product.left_map == nullptr ||
      reinterpret_cast<std::uint64_t>(run.resolve<char>(operands.a.head.address)) % chunk_bytes != 0;
  if (!is_gathered && threadIdx.x == 0) acquire_map(product.left_map);
  Ring<Tiling>::start(1 + (is_gathered ? Tiling::fillers : 0));

  const int warp = __shfl_sync(~0U, threadIdx.x / warp_size, 0) - Tiling::fillers / warp_size;
  if (warp < 0) {
    give_up_registers<Tiling::filler_registers>();
    if (is_gathered) {
      stream_operands<Tiling, Gathered<T, Tiling, Left>>(product, run, operands, task_at);
      commit_copies();
      asm volatile("cp.async.wait_group 0;" ::: "memory");
    } else if (threadIdx.x == 0) {
      stream_operands<Tiling, MappedRows<Tiling>>(product, run, operands, task_at);
    }
    return;
  }

  take_registers<Tiling::team_registers>();
  using Sums = StreamedSums<Tiling, Multiply>;
  constexpr int team_warps = Tiling::team_threads / warp_size;
  const int team = Tiling::teams > 1 ? warp / team_warps : 0;
  const int first_row = warp % team_warps / 4 * Tiling::group_rows;
  const int own_row = first_row + warp % 4 * 16 + threadIdx.x % warp_size / 4;
  const int depth = product.depth;
  const int others_stages = (Tiling::teams - 1) * divide_up(depth, Tiling::depth);
  Ring<Tiling> ring;
  ring.skip(team * others_stages);
  unsigned turns = 0;
#pragma unroll 1
  for (int64_t index = blockIdx.x + team * gridDim.x; index < product.tasks;
       index += Tiling::teams * gridDim.x) {
    const auto task = task_at(index);
    const Finisher<Tape, float, Sums::count> finisher(run, product.origins, operands.tensors,
                                                      task.at(task.row, task.column), Sums::count);
    const float* const bias = task.template find_bias<float>(run, operands.bias, 0);
    const bool is_plain = finisher.is_plain() && reinterpret_cast<std::uint64_t>(bias) % chunk_bytes == 0;
    if (turns == 0) enter();
    if (bias != nullptr && threadIdx.x % warp_size * 32 < task.columns)
      prefetch_line(bias + threadIdx.x % warp_size * 32);
    Sums::prefetch(finisher, own_row, task.rows, task.columns);

    if constexpr (Tiling::teams > 1) ring.turn(team).await((turns + team + 1) % 2);
    ++turns;
    Sums sums;
    sums.sum(ring, depth, first_row, is_gathered, [&] {
      if (Tiling::teams > 1 && threadIdx.x % warp_size == 0) ring.turn(1 - team).arrive();
    });
    ring.skip(others_stages);
    if (is_plain) {
      sums.template finish<true>(finisher, bias, own_row, task.rows, task.columns);
    } else {
      sums.template finish<false>(finisher, bias, own_row, task.rows, task.columns);
    }
  }
}

}  // namespace supple::cuda
