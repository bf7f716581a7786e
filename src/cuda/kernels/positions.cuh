#pragma once

#include "cuda/kernels/formulas.cuh"
#include "cuda/kernels/lines.hpp"
#include "cuda/kernels/teams.cuh"
#include "math/selection.hpp"

namespace supple::cuda {

/// The first step counts each block's true elements, and the second stores their positions.
template <bool stores>
void locate(const LocateArguments& arguments, const Run& run) {
  const auto [input_address, output_address, totals_address, elements, share, count, rank] = arguments;
  const bool* const input = run.resolve<const bool>(input_address);
  int64_t* const totals = run.resolve<int64_t>(totals_address);
  int64_t* const output = run.resolve<int64_t>(output_address);
  const int64_t end = least((blockIdx.x + 1) * share, elements);
  enter();
  int64_t found = 0;
  if constexpr (!stores) {
    for (int64_t i = blockIdx.x * share + threadIdx.x; i < end; i += usual_threads) found += input[i];
    found = sum_team(found, usual_threads);
    if (threadIdx.x == 0) totals[blockIdx.x] = found;
    return;
  }

  for (int block = threadIdx.x; block < blockIdx.x; block += usual_threads) found += totals[block];
  found = sum_team(found, usual_threads);
  const auto put = [&](int64_t place, int64_t index) {
    for (int axis = rank - 1; axis >= 0; --axis) {
      const Divisor size = (&after<Divisor>(arguments))[axis];
      const int64_t outer = index / size;
      output[axis * count + place] = index - outer * size.size;
      index = outer;
    }
  };
  for (int64_t first = blockIdx.x * share; first < end; first += usual_threads) {
    const int64_t index = first + threadIdx.x;
    const bool is_true = index < end && input[index];
    const Tally counts = tally(is_true);
    if (is_true && found + counts.before < count) put(found + counts.before, index);
    found += counts.total;
  }
  if (blockIdx.x + 1 < gridDim.x) return;
  for (int64_t place = found + threadIdx.x; place < count; place += usual_threads) put(place, 0);
}

/// An unsigned number that is greater for the element that wins.
template <class T, class Key>
Key key_of(T x, bool largest) {
  constexpr Key sign = Key{1} << (8 * sizeof(Key) - 1);
  Key key = __builtin_bit_cast(Key, x);
  if constexpr (math::SignedInteger<T>) {
    key ^= sign;
  } else if constexpr (!math::Integer<T>) {
    key = is_nan(x) ? ~Key{0} : x < 0 ? ~key : key | sign;
  }
  return largest ? key : ~key;
}

template <class Key>
struct Threshold {
  Key key;
  int64_t ties;  ///< How many of the elements with that very key are taken.
};

/// The key of the `count`th best element, a byte at a time from the top.
template <class Key>
Threshold<Key> find_threshold(int64_t columns, int64_t count, const auto& key_at) {
  constexpr int digits = 256;
  __shared__ unsigned long long histogram[digits];
  Threshold<Key> threshold{0, count};
  Key known = 0;
  for (int shift = 8 * sizeof(Key) - 8; shift >= 0; shift -= 8) {
    __syncthreads();
    for (int digit = threadIdx.x; digit < digits; digit += blockDim.x) histogram[digit] = 0;
    __syncthreads();
    for (int64_t i = threadIdx.x; i < columns; i += blockDim.x) {
      const Key key = key_at(i);
      if ((key & known) == threshold.key) atomicAdd(&histogram[key >> shift & (digits - 1)], 1);
    }
    __syncthreads();
    int digit = digits - 1;
    for (; histogram[digit] < threshold.ties; --digit) threshold.ties -= histogram[digit];
    threshold.key |= Key(digit) << shift;
    known |= Key(digits - 1) << shift;
  }
  return threshold;
}

/// A bitonic network whose comparisons all go one way, so that it takes any count.
void sort_positions(int64_t* positions, int64_t count, const auto& comes_before) {
  for (int64_t size = 2; size < 2 * count; size *= 2) {
    for (int64_t distance = size / 2; distance > 0; distance /= 2) {
      __syncthreads();
      for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
        const int64_t other = i ^ (distance == size / 2 ? size - 1 : distance);
        if (other <= i || other >= count) continue;
        const int64_t first = positions[i];
        const int64_t second = positions[other];
        if (!comes_before(second, first)) continue;
        positions[i] = second;
        positions[other] = first;
      }
    }
  }
}

/// A block takes a row.
template <class T, class Key>
void top(const math::Top& arguments, const Run& run) {
  const math::Top work = arguments;
  enter();
  for (int64_t row = blockIdx.x; row < work.rows; row += gridDim.x) {
    const T* const input = run.resolve<const T>(work.input) + row * work.columns;
    int64_t* const output = run.resolve<int64_t>(work.output) + row * work.count;
    const auto key_at = [&](int64_t i) { return key_of<T, Key>(input[i], work.largest); };
    Threshold<Key> threshold = find_threshold<Key>(work.columns, work.count, key_at);
    for (int64_t first = 0, taken = 0; taken < work.count; first += blockDim.x) {
      const int64_t i = first + threadIdx.x;
      const Key key = i < work.columns ? key_at(i) : 0;
      const bool is_tie = i < work.columns && key == threshold.key;
      const Tally ties = tally(is_tie);
      const bool is_taken = key > threshold.key || (is_tie && ties.before < threshold.ties);
      const Tally takers = tally(is_taken);
      if (is_taken) output[taken + takers.before] = i;
      taken += takers.total;
      threshold.ties -= ties.total;
    }
    if (!work.sorted) continue;
    sort_positions(output, work.count, [&](int64_t a, int64_t b) {
      return key_at(a) != key_at(b) ? key_at(a) > key_at(b) : a < b;
    });
  }
}

inline void search(const math::Search& arguments, const Run& run) {
  const math::Search work = arguments;
  enter();
  for_each_index(work.rows * work.count, [&](int64_t i) {
    const double* const totals = run.resolve<const double>(work.totals) + i / work.count * work.columns;
    const double bar = run.resolve<const double>(work.fractions)[i] * totals[work.columns - 1];
    int64_t low = 0;
    for (int64_t high = work.columns - 1; low < high;) {
      const int64_t middle = (low + high) / 2;
      totals[middle] > bar ? high = middle : low = middle + 1;
    }
    run.resolve<int64_t>(work.output)[i] = low;
  });
}

}  // namespace supple::cuda
