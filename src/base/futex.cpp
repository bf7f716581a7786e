#include "base/futex.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace supple {

void Futex::sleep(int seen) {
  ++sleepers;
  syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, seen, nullptr);
  --sleepers;
}

void Futex::wake_sleepers(int most_threads) { syscall(SYS_futex, &value, FUTEX_WAKE_PRIVATE, most_threads); }

}  // namespace supple
