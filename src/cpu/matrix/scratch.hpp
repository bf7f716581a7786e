#pragma once

#include <utility>

#include "cpu/device.hpp"
#include "cpu/matrix/range.hpp"

namespace supple::cpu {

inline constexpr int64_t line_floats = memory_alignment / sizeof(float);

/// An array in scratch memory for each thread, on cache lines of its own.
template <class T>
class PerThread {
 public:
  PerThread() = default;
  PerThread(runtime::Binder& binder, int threads, int64_t count)
      : bytes_(round_up(count * int64_t{sizeof(T)}, memory_alignment)),
        start_(binder.scratch(threads * bytes_)) {}

  T* of(const Stream& stream, int thread) const { return stream.resolve<T>(start_ + thread * bytes_); }

 private:
  int64_t bytes_ = 0;
  math::Address start_;
};

/// Remembers which block of rows each thread has made ready in its scratch memory, so that its tasks on other
/// panels of that block can use it again.
class LastBlock {
 public:
  LastBlock() = default;
  LastBlock(runtime::Binder& binder, int threads) : first_row_(binder, threads, 1) {}

  /// Each launch starts with this.
  void forget(const Stream& stream, int threads) const {
    for (int thread = 0; thread < threads; ++thread) *first_row_.of(stream, thread) = -1;
  }

  /// Returns whether the thread has yet to make `rows` ready.
  bool change_to(Range rows, const Stream& stream, int thread) const {
    return std::exchange(*first_row_.of(stream, thread), rows.begin) != rows.begin;
  }

 private:
  PerThread<int64_t> first_row_;
};

}  // namespace supple::cpu
