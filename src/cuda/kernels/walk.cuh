#pragma once

#include "cuda/kernels/basics.cuh"
#include "cuda/kernels/elements.hpp"

namespace supple::cuda {

/// Up to a pack's worth of positions along a walk's last axis.
template <int operands>
struct Piece {
  char* starts[operands + 1];  // One more, since an array cannot be empty.
  int64_t strides[operands + 1];
  int64_t index;  ///< Of the first, among all the walk's positions.
  int valid;

  template <class T, int count, int operand>
  Fetched<T, count> load() const {
    return fetch<count>(reinterpret_cast<const T*>(starts[operand]), strides[operand], valid);
  }

  template <int operand, class T, int count>
  void store(const Pack<T, count>& pack) const {
    cuda::store(pack, reinterpret_cast<T*>(starts[operand]), strides[operand], valid);
  }
};

/// Strided tensors over one shape, as `append_walk` lays them out.
template <int rank, int operands>
struct Walk {
  WalkHead head;
  Divisor sizes[rank];  ///< The last counts pieces.
  struct {
    WalkOperand head;
    int64_t strides[rank];
  } tensors[operands > 0 ? operands : 1];

  template <int count>
  Piece<operands> piece(const Run& run, int64_t number) const {
    int64_t rest = rank > 1 ? number / sizes[rank - 1] : 0;
    const int64_t column = (number - rest * sizes[rank - 1].size) * count;
    Piece<operands> piece;
    piece.index = rest * head.columns + column;
    piece.valid = least<int64_t>(head.columns - column, count);
    int64_t offsets[operands + 1];
#pragma unroll
    for (int i = 0; i < operands; ++i) {
      piece.strides[i] = tensors[i].strides[rank - 1];
      offsets[i] = column * piece.strides[i];
    }
#pragma unroll
    for (int axis = rank - 2; axis >= 0; --axis) {
      const int64_t outer = axis > 0 ? rest / sizes[axis] : 0;
      const int64_t position = rest - outer * sizes[axis].size;
      rest = outer;
#pragma unroll
      for (int i = 0; i < operands; ++i) offsets[i] += position * tensors[i].strides[axis];
    }
#pragma unroll
    for (int i = 0; i < operands; ++i)
      piece.starts[i] = run.resolve<char>(tensors[i].head.address) + offsets[i] * tensors[i].head.width;
    return piece;
  }

  /// Calls `enter` too, once the first piece has been worked out.
  template <int count>
  void for_each_piece(const Run& run, const auto& work) const {
    const int64_t pieces = head.pieces;
    const int64_t threads = int64_t{gridDim.x} * blockDim.x;
    int64_t number = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    Piece<operands> next = piece<count>(run, least(number, pieces - 1));
    enter();
#pragma unroll 1
    while (number < pieces) {
      work(next);
      number += threads;
      if (number < pieces) next = piece<count>(run, number);
    }
  }
};

}  // namespace supple::cuda
