#pragma once

// How the first `Tiling::fillers` threads of a block bring a product's left side to shared memory.

#include "cuda/matrix/kernels/tasks.cuh"

namespace supple::cuda {

template <int threads>
void meet_fillers() {
  asm volatile("bar.sync 1, %0;" ::"n"(threads) : "memory");
}

/// The left side of a plain product.
template <class T, class Tiling>
class Rows {
 public:
  Rows(const Run& run, const auto& operands, const auto& task)
      : matrix_{operands.a.template find<const T>(run, task.at(task.row, 0)), operands.a.row_stride(), 1},
        rows_(task.rows) {}

  static const auto& last_argument(const auto& operands) { return operands; }
  bool is_aligned() const { return matrix_.has_aligned_chunks(); }

  void fill(Tile<T, Tiling::depth> tile, int64_t k, int64_t left) const {
    tile.template fill<Tiling::rows, Tiling::fillers>(matrix_, 0, k, rows_, left);
  }

 private:
  Matrix<T> matrix_;
  int rows_;
};

/// The left side of a convolution, whose rows are windows. Each tap has a whole number of chunks.
template <class T, class Tiling, int axes>
class Patches {
 public:
  Patches(const Run& run, const auto& operands, const auto& task)
      : input_(operands.a.template find<const T>(run, task.item)), sliding_(last_argument(operands)) {
    meet_fillers<Tiling::fillers>();
    // Rows past the last repeat it.
    for (int row = threadIdx.x; row < Tiling::rows; row += Tiling::fillers) {
      const Corner<axes> corner = sliding_.corner_of(task.row + least(row, task.rows - 1));
      Place place{corner.offset * int64_t{sizeof(T)}};
#pragma unroll
      for (int axis = 0; axis < axes; ++axis) place.at[axis] = corner.at[axis];
      corners()[row] = place;
    }
    meet_fillers<Tiling::fillers>();
  }

  static const Sliding<axes>& last_argument(const auto& operands) { return after<Sliding<axes>>(operands); }
  bool is_aligned() const { return reinterpret_cast<std::uint64_t>(input_) % chunk_bytes == 0; }

  void fill(Tile<T, Tiling::depth> tile, int64_t k, int64_t left) const {
    const Place step = step_to(k + tile.own_column());
    const char* const first = reinterpret_cast<const char*>(input_) + step.bytes;
    const bool exists = tile.own_column() < left;
    tile.template fill<Tiling::rows, Tiling::fillers>(is_aligned(), 1, [&](int row) {
      const Place corner = corners()[row];
      bool is_inside = exists;
#pragma unroll
      for (int axis = 0; axis < axes; ++axis)
        is_inside &= corner.at[axis] + step.at[axis] < static_cast<unsigned>(sliding_.slides[axis].inputs);
      return Chunk<T>{reinterpret_cast<const T*>(first + corner.bytes), is_inside ? chunk_size<T> : 0};
    });
  }

 private:
  /// Positions fit 31 bits, so those in the padding wrap to more than any input's size.
  struct alignas(16) Place {
    int64_t bytes;
    unsigned at[axes];
  };

  static Place* corners() {
    __shared__ Place of_rows[Tiling::rows];
    return of_rows;
  }

  /// From a window's corner to the element at some depth.
  Place step_to(int64_t k) const {
    int64_t tap = k / sliding_.channels;
    Place step{k - tap * sliding_.channels.size};
#pragma unroll
    for (int axis = axes - 1; axis >= 0; --axis) {
      const Slide& slide = sliding_.slides[axis];
      const int64_t rest = axis > 0 ? tap / slide.taps : 0;
      step.at[axis] = (tap - rest * slide.taps.size) * slide.dilation;
      step.bytes += step.at[axis] * slide.pitch;
      tap = rest;
    }
    step.bytes *= sizeof(T);
    return step;
  }

  const T* input_;
  const Sliding<axes> sliding_;
};

template <class T, class Tiling, int axes>
struct LeftSide {
  using Type = Patches<T, Tiling, axes>;
};
template <class T, class Tiling>
struct LeftSide<T, Tiling, 0> {
  using Type = Rows<T, Tiling>;
};

}  // namespace supple::cuda
