#pragma once

#include "cuda/kernels/tape.cuh"
#include "cuda/matrix/kernels/arguments.hpp"

namespace supple::cuda {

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
  struct Others {
    void fetch(const auto& /*source*/) {}
    Pack<T, count> evaluate(const Run& /*run*/, const math::Origin* /*origins*/, const auto& sums) const {
      return sums;
    }
  };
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

      widths_[i] = tensors[i].head.width;
      column_strides_[i] = tensors[i].column_stride();
      row_bytes_[i] = tensors[i].row_stride() * tensors[i].head.width;
    }
  }

  using Others = typename Tape::template Others<count>;

  /// Whether all its tensors are whole aligned packs, which spares `fetch` and `finish` their branches.
  bool is_plain() const {
    bool is_plain = valid_ == count;
#pragma unroll
    for (int i = 0; i < Tape::inputs; ++i)
      is_plain &= column_strides_[i] == 1 &&
                  (reinterpret_cast<std::uint64_t>(starts_[i]) | row_bytes_[i]) % chunk_bytes == 0;
    return is_plain;
  }

  /// `bias` may be null.
  void load_bias(const Sum* bias) {
    if (bias != nullptr && valid_ > 0) bias_ = load<count>(bias, 1, valid_);
  }

  /// A thread finishes one row after another, and would otherwise wait for memory at each. Here and below,
  /// rows and columns count from the first position.
  void prefetch(int row, int column = 0) const {
#pragma unroll
    for (int i = 1; i < Tape::inputs; ++i)
      prefetch_line(starts_[i] + row * row_bytes_[i] + column * column_strides_[i] * widths_[i]);
  }

  /// Starts loading the epilogue's operands.
  template <bool is_plain = false>
  Others fetch(int row, int column = 0) const {
    Others others;
    others.fetch(Source<is_plain>{*this, row, column});
    return others;
  }

  void finish(Pack<Sum, count> sums, const Others& others, int row) const {
#pragma unroll
    for (int i = 0; i < count; ++i) sums[i] = i == 0 || i < valid_ ? sums[i] + bias_[i] : sums[0];
    finish_biased(sums, others, row, 0);
  }

  template <bool is_plain = false>
  void finish_biased(const Pack<Sum, count>& sums, const Others& others, int row, int column) const {
    const Pack<typename Tape::Result, count> results = others.evaluate(run_, origins_, sums);
    auto* const first = start_of<typename Tape::Result, 0>(row) + column;
    if constexpr (is_plain) {
      *reinterpret_cast<Pack<typename Tape::Result, count>*>(first) = results;
    } else {
      store(results, first, 1, valid_);
    }
  }

 private:
  template <bool is_plain>
  struct Source {
    const Finisher& finisher;
    int row;
    int column;

    template <class T, int, int input>
    Fetched<T, count> load() const {
      const T* const start = finisher.template start_of<const T, input>(row);
      if constexpr (is_plain) return fetch_aligned<count>(start + column);
      const int64_t stride = finisher.column_strides_[input];
      return cuda::fetch<count>(start + column * stride, stride, finisher.valid_);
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
  int widths_[Tape::inputs];
  int64_t row_bytes_[Tape::inputs];
  int64_t column_strides_[Tape::inputs];
  Pack<Sum, count> bias_{};
};

}  // namespace supple::cuda
