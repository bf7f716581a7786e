#pragma once

#include "base/futex.hpp"

namespace supple {

/// A mutex that counts as free in the child of a `fork`, where the thread that held it does not exist.
/// What it guards must be usable at any point of a long hold.
class Mutex {
 public:
  void lock();
  void unlock() {
    holder_.value = 0;
    holder_.wake(1);
  }

 private:
  Futex holder_;  // The generation of the process that holds it.
};

}  // namespace supple
