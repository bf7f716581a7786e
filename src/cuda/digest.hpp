#pragma once

#include <compare>
#include <cstdint>
#include <span>

namespace supple::cuda {

/// A hash that is long enough to stand for its bytes.
struct Digest {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  static Digest of(std::span<const std::byte> bytes);
  auto operator<=>(const Digest&) const = default;
};

}  // namespace supple::cuda
