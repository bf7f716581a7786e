#pragma once

// Random numbers, for all devices. Each is a pure function of a key and its own position, so no result
// depends on how the work is shared.

#include "math/arguments.hpp"

namespace supple::math {

struct RandomBlock {
  std::uint32_t words[4];
};

/// Philox-4x32 with 10 rounds (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3").
constexpr RandomBlock philox(std::uint64_t key, std::uint64_t low, std::uint64_t high) {
  const auto bottom = [](std::uint64_t x) { return static_cast<std::uint32_t>(x); };
  const auto top = [](std::uint64_t x) { return static_cast<std::uint32_t>(x >> 32); };
  std::uint32_t a = bottom(low);
  std::uint32_t b = top(low);
  std::uint32_t c = bottom(high);
  std::uint32_t d = top(high);
#pragma GCC unroll 10
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * a;
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * c;
    a = top(second) ^ b ^ (bottom(key) + round * 0x9E3779B9);
    b = bottom(second);
    c = top(first) ^ d ^ (top(key) + round * 0xBB67AE85);
    d = bottom(first);
  }
  return {{a, b, c, d}};
}

/// Which draw a launch makes. No two launches of a model have the same, unless a run is redone.
struct Draw {
  std::uint64_t seed = 0;
  std::uint64_t context = 0;
  std::uint64_t run = 0;
  std::uint64_t launch = 0;  ///< Among the run's that draw.

  /// With this, block `i` of the draw is `philox(key, i, launch)`.
  constexpr std::uint64_t key() const {
    const RandomBlock block = philox(seed, run, context);
    return std::uint64_t{block.words[1]} << 32 | block.words[0];
  }
};

/// One of a block's 4 floats or 2 doubles: the middle of one of many equal steps from 0 to 1, so neither end.
template <class T>
constexpr T uniform(const RandomBlock& block, int index) {
  if constexpr (sizeof(T) == 4) {
    return (static_cast<T>(static_cast<std::int32_t>(block.words[index] >> 9)) + 0.5F) * 0x1p-23F;
  } else {
    const auto high = static_cast<std::int32_t>(block.words[2 * index + 1] >> 6);
    const auto low = static_cast<std::int32_t>(block.words[2 * index] >> 6);
    return (high * 0x1p26 + low + 0.5) * 0x1p-52;
  }
}

/// Makes the run's next draw: `count` numbers by `uniform`, as float32 or float64.
struct Random {
  static constexpr const char* name = "random";
  DataType type{};
  bool has_seed = false;  ///< Whether `seed` takes the place of the model's.
  std::uint64_t seed = 0;
  int64_t count = 0;
  Address output;
};

}  // namespace supple::math
