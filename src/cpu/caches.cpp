#include "cpu/caches.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

namespace supple::cpu {

std::int64_t first_cache_bytes() {
  static const std::int64_t bytes = std::max<std::int64_t>(sysconf(_SC_LEVEL1_DCACHE_SIZE), 32 << 10);
  return bytes;
}

std::int64_t last_cache_bytes() {
  // On AMD, sysconf would give the sum of all the chiplets' caches.
  static const std::int64_t bytes = [] {
    std::int64_t largest = 0;
    for (int index = 0;; ++index) {
      std::ifstream file("/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index) + "/size");
      std::int64_t kibibytes = 0;
      if (!(file >> kibibytes)) return largest;
      largest = std::max(largest, kibibytes << 10);
    }
  }();
  return bytes;
}

Fetch fetch_for(std::int64_t weight_bytes, [[maybe_unused]] int threads) {
  if (2 * weight_bytes <= last_cache_bytes()) return Fetch::never;
#if defined(__x86_64__)
  // Intel's cores keep too few such requests in flight. AMD's have a cache for each eight.
  if (__builtin_cpu_is("amd") && weight_bytes > last_cache_bytes() * (1 + (threads - 1) / 8))
    return Fetch::in_passing;
#endif
  return Fetch::ahead;
}

}  // namespace supple::cpu
