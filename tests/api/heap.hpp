#pragma once

#include <atomic>

namespace supple::testing {

/// Counts and controls the `operator new` of the whole process, the library's included.
struct Heap {
  std::atomic<long> allocations{0};  ///< Refused ones too.
  std::atomic<long> blocks{0};       ///< Not yet freed.
  /// The allocations with these numbers throw `std::bad_alloc`.
  std::atomic<long> first_refused{0};
  std::atomic<long> end_refused{0};
};

inline constinit Heap heap;

}  // namespace supple::testing
