#pragma once

#include "cuda/kernels/basics.cuh"
#include "cuda/matrix/kernels/arguments.hpp"

namespace supple::cuda {

/// The first tap of a window, which may lie in the padding.
template <int axes>
struct Corner {
  int64_t offset;  ///< In the input, in elements.
  int64_t at[axes];
};

template <int axes>
struct Sliding {
  Divisor channels;
  Slide slides[axes];

  /// `position` counts the outputs of the whole batch.
  Corner<axes> corner_of(int64_t position) const {
    Corner<axes> corner{};
#pragma unroll
    for (int axis = axes - 1; axis >= 0; --axis) {
      const Slide& slide = slides[axis];
      const int64_t rest = position / slide.outputs;
      corner.at[axis] = (position - rest * slide.outputs.size) * slide.stride - slide.pad_before;
      corner.offset += corner.at[axis] * slide.pitch;
      position = rest;
    }
    corner.offset += position * slides[0].inputs * slides[0].pitch;
    return corner;
  }

  bool is_inside(int axis, int64_t at) const {
    return static_cast<std::uint64_t>(at) < static_cast<std::uint64_t>(slides[axis].inputs);
  }
};

}  // namespace supple::cuda
