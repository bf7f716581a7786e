#pragma once

#include "cuda/kernels/formulas.cuh"
#include "cuda/kernels/lines.hpp"
#include "math/reducers.hpp"

namespace supple::cuda {

/// What some elements of a line come to.
template <class T>
struct alignas(partial_bytes) Partial {
  T value;
  int64_t position;  ///< Of that value, or -1 for no elements.
};

template <class T, class Combine, math::Formula formula, math::Finish finish>
struct Reducer {
  using Value = T;

  static Partial<T> nothing() { return {math::identity_of<T>(formula), -1}; }

  static Partial<T> combine(Partial<T> a, Partial<T> b) {
    const T value = Combine()(a.value, b.value);
    if constexpr (finish == math::Finish::value) return {value, 0};
    const auto holds_it = [&](Partial<T> x) {
      return x.position >= 0 && (x.value == value || is_nan(x.value));
    };
    const bool comes_first = (a.position < b.position) == (finish == math::Finish::first_position);
    return holds_it(a) && (!holds_it(b) || comes_first) ? a : b;
  }

  template <class Output>
  static Output result(Partial<T> x) {
    if constexpr (finish == math::Finish::value) {
      return convert<Output>(x.value);
    } else {
      return x.position < 0 ? 0 : x.position;
    }
  }
};

/// A thread's place: in which part of which line, and where in that part's team.
struct Seat {
  int member;
  int pitch;  ///< From one member's thread to the next.
  bool is_used;
  int64_t segment;
  int64_t line;   ///< Its place in `[outer, inner]`.
  int64_t start;  ///< Of the line, in elements.
  int64_t part;
  int64_t begin;
  int64_t end;
};

/// Neighbouring threads take neighbouring elements: along the line if that is dense, and otherwise across
/// lines.
void for_each_seat(const LineArguments& lines, const auto& work) {
  const int teams = usual_threads / lines.team;
  const bool is_dense = lines.inner.size == 1;
  enter();
  for (int64_t first = int64_t{blockIdx.x} * teams; first < lines.segments;
       first += int64_t{gridDim.x} * teams) {
    Seat seat;
    seat.member = is_dense ? threadIdx.x % lines.team : threadIdx.x / teams;
    seat.pitch = is_dense ? 1 : teams;
    seat.segment = first + (is_dense ? threadIdx.x / lines.team : threadIdx.x % teams);
    seat.is_used = seat.segment < lines.segments;
    const int64_t row = seat.segment / lines.inner;
    const int64_t column = seat.segment - row * lines.inner.size;
    const int64_t outer = row / lines.parts;
    seat.line = outer * lines.inner.size + column;
    seat.start = outer * lines.extent * lines.inner.size + column;
    seat.part = row - outer * lines.parts.size;
    seat.begin = seat.part * lines.part_length;
    seat.end = seat.is_used ? least(seat.begin + lines.part_length, lines.extent) : 0;
    work(seat);
  }
}

/// Room for one for each thread. All the reductions of a bundle have the same.
inline void* shared_partials() {
  __shared__ Partial<double> room[usual_threads];
  return room;
}

template <class Reducer, class Input, class Output>
void reduce(const LineArguments& arguments, const Run& run) {
  using T = typename Reducer::Value;
  auto* const shared = static_cast<Partial<T>*>(shared_partials());
  const LineArguments lines = arguments;
  for_each_seat(lines, [&](const Seat& seat) {
    Partial<T> total = Reducer::nothing();
    if (lines.input) {
      const Input* const input = run.resolve<const Input>(lines.input) + seat.start;
#pragma unroll 4
      for (int64_t i = seat.begin + seat.member; i < seat.end; i += lines.team)
        total = Reducer::combine(
            total, {convert<T>(input[(lines.reverse ? lines.extent - 1 - i : i) * lines.inner.size]), i});
    } else {
      const Partial<T>* const input = run.resolve<const Partial<T>>(lines.partials) + seat.start;
      for (int64_t i = seat.begin + seat.member; i < seat.end; i += lines.team)
        total = Reducer::combine(total, input[i * lines.inner.size]);
    }
    for (int half = lines.team / 2; half > 0; half /= 2) {
      if (half <= seat.member && seat.member < 2 * half) shared[threadIdx.x] = total;
      __syncthreads();
      if (seat.member < half) total = Reducer::combine(total, shared[threadIdx.x + half * seat.pitch]);
    }
    __syncthreads();
    if (seat.member > 0 || !seat.is_used) return;
    if (lines.output) {
      run.resolve<Output>(lines.output)[seat.line] = Reducer::template result<Output>(total);
    } else {
      run.resolve<Partial<T>>(lines.partials)[seat.segment] = total;
    }
  });
}

/// Each member takes one stretch of its part, and starts from the totals of all that lie before it.
template <class Reducer, class Input, class Output>
void accumulate(const LineArguments& arguments, const Run& run) {
  using T = typename Reducer::Value;
  __shared__ T shared[usual_threads];
  const LineArguments lines = arguments;
  const Input* const input = run.resolve<const Input>(lines.input);
  Output* const output = run.resolve<Output>(lines.output);
  const auto combine = [](T a, T b) { return Reducer::combine({a}, {b}).value; };
  const int64_t stretch = divide_up(lines.part_length, lines.team);
  for_each_seat(lines, [&](const Seat& seat) {
    const int64_t begin = seat.begin + seat.member * stretch;
    const int64_t end = least(begin + stretch, seat.end);
    const auto place = [&](int64_t i) {
      return seat.start + (lines.reverse ? lines.extent - 1 - i : i) * lines.inner.size;
    };
    T total = Reducer::nothing().value;
    if (lines.team > 1) {
      for (int64_t i = begin; i < end; ++i) total = combine(total, convert<T>(input[place(i)]));
      __syncthreads();
      shared[threadIdx.x] = total;
      __syncthreads();
      total = Reducer::nothing().value;
    }
    if (begin >= end) return;
    for (int64_t back = seat.part; back > 0; --back)
      total = combine(
          total, run.resolve<const Partial<T>>(lines.partials)[seat.segment - back * lines.inner.size].value);
    for (int back = seat.member; back > 0; --back)
      total = combine(total, shared[threadIdx.x - back * seat.pitch]);
    for (int64_t i = begin; i < end; ++i) {
      const T next = combine(total, convert<T>(input[place(i)]));
      output[place(i)] = convert<Output>(lines.exclusive ? total : next);
      total = next;
    }
  });
}

}  // namespace supple::cuda
