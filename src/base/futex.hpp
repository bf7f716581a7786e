#pragma once

#include <atomic>

namespace supple {

/// A number on which threads can sleep. `std::atomic::wait` would count its sleepers in the standard library,
/// of which each of a wheel's binaries has its own copy, so one binary could not wake those of another.
struct Futex {
  std::atomic<int> value = 0;
  std::atomic<int> sleepers = 0;

  /// Returns once `value` differs from `seen`, and at times before.
  void sleep(int seen);

  /// Follows a sequentially consistent change of `value`.
  void wake(int most_threads) {
    if (sleepers.load() > 0) wake_sleepers(most_threads);
  }

 private:
  void wake_sleepers(int most_threads);
};

}  // namespace supple
