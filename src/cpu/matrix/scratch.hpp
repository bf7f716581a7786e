#pragma once

#include "cpu/device.hpp"
#include "cpu/matrix/range.hpp"

namespace supple::cpu {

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

}  // namespace supple::cpu
