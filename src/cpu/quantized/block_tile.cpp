#include "cpu/quantized/block_tile.hpp"

#include <algorithm>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/quantized/block_tile.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matrix/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

using WordTag = hn::RebindToUnsigned<FloatTag>;
using Words = hn::Vec<WordTag>;

/// Gives the steps in the lowest few fields of each word, less their zero points, as floats. They are not
/// shifted down, so each comes out `worth` times too large.
template <int bits, int vectors>
class Subtraction {
 public:
  static constexpr int fields = std::min(4, 16 / bits);
  static constexpr float worth(int field) { return static_cast<float>(1 << field * bits); }

  HWY_INLINE explicit Subtraction(const BlockPanel& panel) {
    SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) set_zeros(v, broadcast(panel.zero_point));
  }

  HWY_INLINE void start(const BlockPanel& panel, int64_t block) {
    if (panel.zero_points == nullptr) return;
    SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
      set_zeros(v, broadcast(panel.zero_point) + load(panel.zero_points + (block * vectors + v) * lanes));
    }
  }

  HWY_INLINE Floats operator()(Words words, int field, int vector) const {
    Words placed = words | hn::Set(WordTag(), unit_bits);
#if HWY_TARGET == HWY_AVX2
    asm("" : "+x"(placed.raw));  // Or GCC would mask first, and so could not share this among the fields.
#endif
    const Words kept = hn::Set(WordTag(), unit_bits | ((1 << bits) - 1) << field * bits);
    return hn::BitCast(FloatTag(), placed & kept) - zeros_[field][vector];
  }

 private:
  static constexpr float unit = 0x1p23F;  // The lowest bit of this float counts 1.
  static constexpr auto unit_bits = std::bit_cast<std::uint32_t>(unit);

  HWY_INLINE void set_zeros(int vector, Floats zero_points) {
    SUPPLE_UNROLLED for (int field = 0; field < fields; ++field) {
      zeros_[field][vector] = hn::MulAdd(zero_points, broadcast(worth(field)), broadcast(unit));
    }
  }

  Floats zeros_[fields][vectors];
};

#if HWY_TARGET <= HWY_AVX3
/// Likewise in one instruction, where a vector holds all the numbers that a step can stand for.
template <int bits>
class Table {
 public:
  static constexpr int fields = 1;
  static constexpr float worth(int /*field*/) { return 1; }

  HWY_INLINE explicit Table(const BlockPanel& panel)
      : numbers_(hn::ConvertTo(FloatTag(), hn::Iota(IntTag(), 0) & hn::Set(IntTag(), (1 << bits) - 1)) -
                 broadcast(panel.zero_point)) {}

  HWY_INLINE void start(const BlockPanel& /*panel*/, int64_t /*block*/) {}
  HWY_INLINE Floats operator()(Words words, int /*field*/, int /*vector*/) const {
    return hn::TableLookupLanes(numbers_, hn::Indices512<float>{words.raw});
  }

 private:
  Floats numbers_;
};
#endif

/// Calls `function` with the number of the panel's vectors as a constant, and the best way to read its steps.
template <int bits, class Function>
HWY_INLINE void with_reader(const BlockPanel& panel, const Function& function) {
  with_vectors_for(panel.columns, [&](auto vectors) HWY_ATTR {
#if HWY_TARGET <= HWY_AVX3
    if constexpr (bits <= 4) {
      if (panel.zero_points == nullptr) return function(vectors, Table<bits>(panel));
    }
#endif
    function(vectors, Subtraction<bits, vectors>(panel));
  });
}

template <int vectors>
HWY_INLINE void load_scales(const BlockPanel& panel, int64_t block, Floats (&scales)[vectors]) {
  with_floats(panel.scales.type, [&]<class T>(T) HWY_ATTR {
    SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
      scales[v] = load(panel.scales.elements<T>() + (block * vectors + v) * lanes);
    }
  });
}

/// Calls `visit(field, vector, steps)` for each step of one row of words.
template <int bits, int vectors, class Reader, class Visit>
HWY_INLINE void for_each_step(const std::uint32_t* row, Fetch fetch, const Reader& reader,
                              const Visit& visit) {
  Words words[vectors];
  fetch_beyond<sizeof words>(row, fetch);
  SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) words[v] = hn::LoadU(WordTag(), row + v * lanes);
  SUPPLE_UNROLLED for (int field = 0; field < 32 / bits; ++field) {
    SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
      visit(field, v, reader(words[v], field % Reader::fields, v));
      if ((field + 1) % Reader::fields == 0) words[v] = hn::ShiftRight<bits * Reader::fields>(words[v]);
    }
  }
}

template <int bits>
HWY_FLATTEN void multiply(const Strip& strip, const BlockPanel& shared_panel) {
  const BlockPanel panel = shared_panel;
  with_reader<bits>(panel, [&]<int vectors>(std::integral_constant<int, vectors>, auto reader) HWY_ATTR {
    // A set of sums for each worth, and at least two, since each product would wait for the one before.
    constexpr int sets = std::max(2, decltype(reader)::fields);
    const Fetch fetch = strip.fetch;
    const int64_t last = panel.columns - (vectors - 1) * lanes;
    for (int64_t row = 0; row < strip.a.rows; ++row) {
      const float* a = strip.a.matrix.from(row, 0).data;
      const auto* words = reinterpret_cast<const std::uint32_t*>(panel.words);
      Sums<1, vectors> total;
      total.start(strip.start, last);
      for (int64_t block = 0, k = 0; k < panel.depth; ++block) {
        Sums<sets, vectors> sums;
        sums.clear();
        reader.start(panel, block);
        const int64_t end = std::min(k + panel.block, panel.depth);
        do {
          for_each_step<bits, vectors>(words, fetch, reader, [&](int field, int v, Floats steps) HWY_ATTR {
            sums.at[field % sets][v] = hn::MulAdd(broadcast(a[k + field]), steps, sums.at[field % sets][v]);
          });
          words += vectors * lanes;
          k += 32 / bits;
        } while (k < end);
        Floats scales[vectors];
        fetch_beyond<sizeof scales>(panel.scales.from(block, 0).data, fetch);
        load_scales(panel, block, scales);
        SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
          SUPPLE_UNROLLED for (int set = 1; set < sets; ++set) {
            sums.at[0][v] = hn::MulAdd(sums.at[set][v], broadcast(1 / reader.worth(set)), sums.at[0][v]);
          }
          total.at[0][v] = hn::MulAdd(sums.at[0][v], scales[v], total.at[0][v]);
        }
      }
      total.finish(strip.addend.from(row, 0), strip.ending, strip.c.from(row, 0), last);
    }
  });
}

template <int bits>
HWY_FLATTEN void widen_panel(const BlockPanel& shared_panel, float* target) {
  const BlockPanel panel = shared_panel;
  with_reader<bits>(panel, [&]<int vectors>(std::integral_constant<int, vectors>, auto reader) HWY_ATTR {
    const auto* words = reinterpret_cast<const std::uint32_t*>(panel.words);
    for (int64_t block = 0, k = 0; k < panel.depth; ++block) {
      Floats scales[vectors];
      load_scales(panel, block, scales);
      reader.start(panel, block);
      for (const int64_t end = std::min(k + panel.block, panel.depth); k < end; k += 32 / bits) {
        for_each_step<bits, vectors>(
            words, Fetch::ahead, reader, [&](int field, int v, Floats steps) HWY_ATTR {
              const float correction = 1 / reader.worth(field % decltype(reader)::fields);
              store(steps * broadcast(correction) * scales[v], target + ((k + field) * vectors + v) * lanes);
            });
        words += vectors * lanes;
      }
    }
  });
}

template <int bits>
constexpr BlockTiles tiles_of{multiply<bits>, widen_panel<bits>};

}  // namespace

const BlockTiles& block_tiles(int bits) {
  return bits == 2 ? tiles_of<2> : bits == 4 ? tiles_of<4> : tiles_of<8>;
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(block_tiles);

const BlockTiles& BlockTiles::chosen(int bits) { return SUPPLE_DISPATCH(block_tiles)(bits); }

}  // namespace supple::cpu
#endif
