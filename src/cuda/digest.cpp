#include "cuda/digest.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace supple::cuda {

Digest Digest::of(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash =
      XXH3_128bits(bytes.empty() ? static_cast<const void*>("") : bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

}  // namespace supple::cuda
