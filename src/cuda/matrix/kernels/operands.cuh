#pragma once

#include "cuda/kernels/tape.cuh"
#include "cuda/matrix/kernels/arguments.hpp"

namespace supple::cuda {

/// NaN wins.
inline float larger(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

/// Starts loading a kernel's arguments and `more` bytes after them, all at once. It would otherwise wait for
/// one after another.
void fetch_arguments(const auto& head, int more) {
  constexpr int sector_bytes = 32;
  if (threadIdx.x * sector_bytes < sizeof head + more)
    asm volatile(
        "prefetch.global.L1 [%0];" ::"l"(reinterpret_cast<const char*>(&head) + threadIdx.x * sector_bytes));
}

template <int rank>
struct Position {
  int64_t at[rank];
};

/// Unravels an index over the leading axes. The others stay 0.
template <int rank, int axes>
Position<rank> position_of(int64_t index, const Divisor (&sizes)[axes]) {
  Position<rank> position{};
#pragma unroll
  for (int axis = axes - 1; axis > 0; --axis) {
    const int64_t rest = index / sizes[axis];
    position.at[axis] = index - rest * sizes[axis].size;
    index = rest;
  }
  position.at[0] = index;
  return position;
}

/// As `append_operand` lays it out.
template <int rank>
struct Strided {
  WalkOperand head;
  int64_t strides[rank];

  int64_t row_stride() const { return strides[rank - 2]; }
  int64_t column_stride() const { return strides[rank - 1]; }

  template <class T>
  T* find(const Run& run, const Position<rank>& position) const {
    int64_t offset = 0;
#pragma unroll
    for (int axis = 0; axis < rank; ++axis) offset += position.at[axis] * strides[axis];
    return reinterpret_cast<T*>(run.resolve<char>(head.address) + offset * head.width);
  }
};

/// In place of a tape, for sums that are not float32.
template <class T>
struct NoTape {
  using Result = T;
  static constexpr int inputs = 1;

  template <int count>
  static Pack<T, count> evaluate(const Run& /*run*/, const math::Origin* /*origins*/, const auto& source) {
    return source.template load<T, count, 0>();
  }
};

/// Takes the sums of a few neighbouring columns through the bias and the epilogue to the output, row by row.
template <class Tape, class Sum, int count>
class Finisher {
 public:
  /// `tensors` are the output and then the tape's other inputs. It may be made before `enter`.
  template <int rank>
  Finisher(const Run& run, const math::Origin* origins, const Strided<rank> (&tensors)[Tape::inputs],
           const Position<rank>& first, int valid)
      : run_(run), origins_(origins), valid_(valid) {
#pragma unroll
    for (int i = 0; i < Tape::inputs; ++i) {
      starts_[i] = tensors[i].template find<char>(run, first);

      column_strides_[i] = tensors[i].column_stride();
      row_bytes_[i] = tensors[i].row_stride() * tensors[i].head.width;
    }
  }

  /// `bias` may be null.
  void load_bias(const Sum* bias) {
    if (bias != nullptr && valid_ > 0) bias_ = load<count>(bias, 1, valid_);
  }

  /// A thread finishes one row after another, and would otherwise wait for memory at each.
  void prefetch(int row) const {
#pragma unroll
    for (int i = 1; i < Tape::inputs; ++i) prefetch_line(starts_[i] + row * row_bytes_[i]);
  }

  /// `row` counts from the first position's.
  void finish(Pack<Sum, count> sums, int row) const {
#pragma unroll
    for (int i = 0; i < count; ++i) sums[i] = i == 0 || i < valid_ ? sums[i] + bias_[i] : sums[0];
    store(Tape::template evaluate<count>(run_, origins_, Inputs{*this, sums, row}),
          start_of<typename Tape::Result, 0>(row), 1, valid_);
  }

 private:
  struct Inputs {
    const Finisher& finisher;
    const Pack<Sum, count>& sums;
    int row;

    template <class T, int, int input>
    Pack<T, count> load() const {
      if constexpr (input == 0) {
        return sums;
      } else {
        return cuda::load<count>(finisher.template start_of<const T, input>(row),
                                 finisher.column_strides_[input], finisher.valid_);
      }
    }
  };

  template <class T, int tensor>
  T* start_of(int row) const {
    return reinterpret_cast<T*>(starts_[tensor] + row * row_bytes_[tensor]);
  }

  const Run& run_;
  const math::Origin* origins_;
  int valid_;
  char* starts_[Tape::inputs];
  int64_t row_bytes_[Tape::inputs];
  int64_t column_strides_[Tape::inputs];
  Pack<Sum, count> bias_{};
};

}  // namespace supple::cuda
