#pragma once

#include <atomic>

namespace supple {

/// A mutex that counts as free in the child of a `fork`, where the thread that held it does not exist.
/// What it guards must be usable at any point of a long hold.
class Mutex {
 public:
  void lock();
  void unlock() {
    holder_.store(0, std::memory_order_release);
    holder_.notify_one();
  }

 private:
  std::atomic<int> holder_{0};  // The generation of the process that holds it.
};

}  // namespace supple
