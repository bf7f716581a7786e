// See cpu/matrix/tile.cpp.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("ira-region=one", "no-schedule-insns")
#endif

#include "cpu/quantized/integer_tile.hpp"

#include <cstring>

#include "cpu/amx/amx.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/quantized/integer_tile.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matrix/vectors-inl.hpp"
#include "cpu/quantized/integer_start-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

using Ints = hn::Vec<IntTag>;
using PairTag = hn::Repartition<std::int16_t, IntTag>;

HWY_INLINE Ints broadcast_word(const std::uint8_t* source) {
  std::int32_t word = 0;
  std::memcpy(&word, source, sizeof word);
  return hn::Set(IntTag(), word);
}

/// Adds to each lane the products of its four bytes, or of its two 16-bit halves.
template <bool in_bytes>
HWY_INLINE void add_products(Ints& sums, Ints a, Ints b) {
#if HWY_TARGET <= HWY_AVX2
  if constexpr (in_bytes) {
    // As an intrinsic, it would need a target of its own, and GCC would copy the sums at each step.
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
  } else {
    // GCC would add the products of two steps to each other first, and run out of registers.
    Ints products;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
        : "+v"(sums.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw));
  }
#elif HWY_ARCH_X86
  Ints unused = hn::Zero(IntTag());
  sums = hn::ReorderWidenMulAccumulate(IntTag(), hn::BitCast(PairTag(), a), hn::BitCast(PairTag(), b), sums,
                                       unused);
#else
  const auto low = [](Ints x) HWY_ATTR { return hn::ShiftRight<16>(hn::ShiftLeft<16>(x)); };
  sums += low(a) * low(b) + hn::ShiftRight<16>(a) * hn::ShiftRight<16>(b);
#endif
}

/// The even or the odd bytes of each word, as 16-bit numbers.
HWY_INLINE Ints alternate_bytes(Ints words, bool odd) {
  const auto pairs = hn::BitCast(PairTag(), words);
  return hn::BitCast(IntTag(), hn::ShiftRight<8>(odd ? pairs : hn::ShiftLeft<8>(pairs)));
}

template <bool in_bytes, int rows, int vectors>
HWY_NOINLINE void multiply_tiles(const IntegerStrip& strip, Range range, Prefetcher& shared_prefetcher) {
  constexpr int parts = in_bytes ? 1 : 2;
  HWY_ALIGN std::int32_t start[vectors * lanes];
  find_start<vectors>(strip, start);
  Prefetcher prefetcher = shared_prefetcher;
  const int64_t depth = 4 * parts * strip.words;
  for (int64_t row = range.begin; row < range.end; row += rows) {
    Ints sums[rows][vectors];
    const std::uint8_t* a[rows];
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
      a[r] = strip.a.data + (row + r) * strip.a.stride;
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) sums[r][v] = hn::Load(IntTag(), start + v * lanes);
    }
    const auto* b = reinterpret_cast<const std::int32_t*>(strip.b);
    int64_t k = 0;
    do {
      prefetcher.advance<vectors>();
      SUPPLE_UNROLLED for (int part = 0; part < parts; ++part, k += 4) {
        Ints weights[vectors];
        SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
          weights[v] = hn::LoadU(IntTag(), b + v * lanes);
          if (!in_bytes) weights[v] = alternate_bytes(weights[v], part == 1);
        }
        SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
          const Ints x = broadcast_word(a[r] + k);
          SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) add_products<in_bytes>(sums[r][v], x, weights[v]);
        }
      }
      b += vectors * lanes;
    } while (k < depth);
    std::int32_t* target = strip.sums + row * max_panel_columns;
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
        hn::Store(sums[r][v], IntTag(), target + r * max_panel_columns + v * lanes);
      }
    }
  }
  shared_prefetcher = prefetcher;
}

template <bool in_bytes>
void multiply(const IntegerStrip& strip) {
  if constexpr (in_bytes) {
    if (amx::suits(strip.rows, strip.words)) return amx::multiply(strip);
  }
  with_vectors_for(strip.columns, [&]<int vectors>(std::integral_constant<int, vectors>) HWY_ATTR {
    using Function = void (*)(const IntegerStrip&, Range, Prefetcher&);
    static constexpr Function of_height[tile_rows] = {
        multiply_tiles<in_bytes, 1, vectors>, multiply_tiles<in_bytes, 2, vectors>,
        multiply_tiles<in_bytes, 3, vectors>, multiply_tiles<in_bytes, 4, vectors>,
        multiply_tiles<in_bytes, 5, vectors>, multiply_tiles<in_bytes, 6, vectors>};
    Prefetcher prefetcher = Prefetcher::over<vectors>(strip.upcoming_bytes > 0 ? strip.upcoming : strip.b,
                                                      strip.upcoming_bytes, strip.rows, strip.words);
    for_each_height(strip.rows,
                    [&](int64_t height, Range rows) { of_height[height - 1](strip, rows, prefetcher); });
  });
}

void spread(const std::uint8_t* HWY_RESTRICT row, int64_t words, std::uint8_t* HWY_RESTRICT target) {
  for (int64_t index = 0; index < words; ++index) {
    std::uint32_t word = 0;
    std::memcpy(&word, row + 4 * index, sizeof word);
    const std::uint64_t pairs = (word & 0x00FF00FF) | std::uint64_t{word & 0xFF00FF00} << 24;
    std::memcpy(target + 8 * index, &pairs, sizeof pairs);
  }
}

}  // namespace

const IntegerTiles& integer_tiles() {
#if HWY_TARGET <= HWY_AVX3
  static constexpr IntegerTiles in_bytes{multiply<true>};
  if (__builtin_cpu_supports("avx512vnni")) return in_bytes;
#endif
  static constexpr IntegerTiles in_pairs{multiply<false>, spread};
  return in_pairs;
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(integer_tiles);

const IntegerTiles& IntegerTiles::chosen() { return SUPPLE_DISPATCH(integer_tiles)(); }

}  // namespace supple::cpu
#endif
