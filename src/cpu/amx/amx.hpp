#pragma once

// Products of bfloat16 pairs and of bytes in Intel's AMX registers, which each hold a small matrix. They read
// the panels of the vector tiles, which hand them the strips that suit them.

#include <cstdint>

namespace supple::cpu {

struct IntegerStrip;
struct Strip;

namespace amx {

/// A register has at most this many rows, of this many words.
inline constexpr std::int64_t side = 16;

/// Whether the processor has AMX, `SUPPLE_SIMD` allows it, and Linux grants it. The first call asks, for all
/// of the process's threads and for what it forks. Linux refuses if a thread's alternate signal stack is too
/// small for these registers, and afterwards refuses such stacks; so call this only with work at hand.
bool is_usable();

/// Fewer rows only wait for their weights, and less depth does not repay the sums' way through memory.
inline bool suits(std::int64_t rows, std::int64_t words) {
  return rows >= 4 && words >= side / 2 && is_usable();
}

// These need AVX-512 as well, and a strip that `suits`.

/// For `bfloat16_pairs`, and a plain matrix on the left.
void multiply(const Strip& strip);
void multiply(const IntegerStrip& strip);

}  // namespace amx
}  // namespace supple::cpu
