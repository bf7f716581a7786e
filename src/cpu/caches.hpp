#pragma once

#include <cstdint>

namespace supple::cpu {

/// Of one core, for data.
std::int64_t first_cache_bytes();

/// The largest cache that one core can use; 0 if the system does not say.
std::int64_t last_cache_bytes();

/// How a loop that memory holds up asks for what it will read next.
enum class Fetch : std::uint8_t {
  never,
  ahead,
  /// And past the outer caches, which keep the code, the plan and the KV cache in place of what they could
  /// not hold until its next use.
  in_passing,
};

/// Asks for what lies a few kilobytes past these bytes: far enough to cover the latency, and near enough to
/// stay in the first-level cache.
template <int bytes>
[[gnu::always_inline]] inline void fetch_beyond(const void* place, Fetch fetch) {
  const char* start = static_cast<const char*>(place) + 6144;
  if (fetch == Fetch::in_passing) {
    for (int line = 0; line < bytes; line += 64) __builtin_prefetch(start + line, 0, 0);
  } else if (fetch == Fetch::ahead) {
    for (int line = 0; line < bytes; line += 64) __builtin_prefetch(start + line, 0, 2);
  }
}

/// For weights of that size in all, which so many threads read once in each run.
Fetch fetch_for(std::int64_t weight_bytes, int threads);

}  // namespace supple::cpu
