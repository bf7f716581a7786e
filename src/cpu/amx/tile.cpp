#include "cpu/amx/amx.hpp"
#include "cpu/quantized/integer_tile.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/amx/tile.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matrix/vectors-inl.hpp"
#include "cpu/quantized/integer_start-inl.hpp"

#if HWY_TARGET == HWY_AVX3
#include "cpu/amx/bands-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

/// A bfloat16 that the processor rounds itself, in one instruction. As in its products,
/// subnormal numbers become zero.
struct NativeBFloat16 : BFloat16 {};

HWY_INLINE void store_first(Floats x, NativeBFloat16* target, int64_t count) {
  hn::Vec<HalfBitsTag> halves;
  asm("vcvtneps2bf16 %1, %0" : "=v"(halves.raw) : "v"(x.raw));
  store_some(HalfBitsTag(), halves, reinterpret_cast<std::uint16_t*>(target), count);
}

/// A band whose sums wait in memory for the strip's ending.
template <int vectors>
struct Waiting {
  Range rows;
  const float* sums = nullptr;  ///< Those of the first of the rows.

  /// Of at most so many rows.
  HWY_INLINE void end(const Strip& strip, int64_t count) {
    for (; count > 0 && rows.size() >= 2; count -= 2) end_next<2>(strip);
    if (count > 0 && rows.size() == 1) end_next<1>(strip);
  }

  template <int count>
  HWY_INLINE void end_next(const Strip& strip) {
    const int64_t last = strip.columns - (vectors - 1) * lanes;
    Sums<count, vectors> totals;
    totals.start(strip.start.from(rows.begin, 0), last);
    SUPPLE_UNROLLED for (int r = 0; r < count; ++r, sums += max_panel_columns) {
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) totals.at[r][v] += load(sums + v * lanes);
    }
    totals.template end<NativeBFloat16>(strip, rows.begin, last);
    rows.begin += count;
  }
};

/// Each band is ended a few rows at a time, between the products of the next.
template <int vectors>
HWY_NOINLINE HWY_FLATTEN void multiply_pairs(const Strip& strip) {
  const Left& a = strip.a;
  Bands<DataType::bfloat16, vectors> bands(
      {{reinterpret_cast<const std::byte*>(a.matrix.data + strip.a_offset), 4 * a.matrix.stride},
       a.rows,
       a.depth,
       strip.b.data,
       strip.upcoming,
       strip.upcoming_bytes});
  const int64_t rows_per_step = divide_up(band_rows, bands.steps());
  HWY_ALIGN float buffers[2][band_rows * max_panel_columns];
  Waiting<vectors> waiting;
  for (int64_t row = 0; row < a.rows; row += band_rows) {
    float* sums = buffers[row / band_rows % 2];
    bands.multiply(row, nullptr, sums, [&]() HWY_ATTR { waiting.end(strip, rows_per_step); });
    waiting.end(strip, band_rows);
    waiting = {{row, std::min(row + band_rows, a.rows)},
               sums + (row - bands.start_of(row)) * max_panel_columns};
  }
  waiting.end(strip, band_rows);
}

template <int vectors>
HWY_NOINLINE HWY_FLATTEN void multiply_bytes(const IntegerStrip& strip) {
  HWY_ALIGN std::int32_t start[vectors * lanes];
  find_start<vectors>(strip, start);
  Bands<DataType::int8, vectors> bands({{reinterpret_cast<const std::byte*>(strip.a.data), strip.a.stride},
                                        strip.rows,
                                        strip.words,
                                        strip.b,
                                        strip.upcoming,
                                        strip.upcoming_bytes});
  for (int64_t row = 0; row < strip.rows; row += band_rows)
    bands.multiply(row, start, strip.sums + bands.start_of(row) * max_panel_columns, [] {});
}

void multiply(const Strip& strip) {
  with_vectors_for(strip.columns, [&](auto vectors) HWY_ATTR { multiply_pairs<vectors>(strip); });
}

void multiply(const IntegerStrip& strip) {
  with_vectors_for(strip.columns, [&](auto vectors) HWY_ATTR { multiply_bytes<vectors>(strip); });
}

}  // namespace
}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace supple::cpu::amx {

void multiply(const Strip& strip) { N_AVX3::multiply(strip); }
void multiply(const IntegerStrip& strip) { N_AVX3::multiply(strip); }

}  // namespace supple::cpu::amx
#endif
