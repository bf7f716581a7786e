#include "base/mutex.hpp"

#include <pthread.h>

namespace supple {
namespace {

/// Grows by one with each `fork`, in the child.
int generation() {
  static std::atomic<int> current{1};
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++current; });
  return current.load(std::memory_order_relaxed);
}

}  // namespace

void Mutex::lock() {
  const int own = generation();
  while (holder_.value.exchange(own, std::memory_order_acquire) == own) holder_.sleep(own);
}

}  // namespace supple
