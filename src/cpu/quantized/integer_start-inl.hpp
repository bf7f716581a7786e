// For the target being compiled. Include this after <hwy/foreach_target.h>.

#if defined(SUPPLE_CPU_INTEGER_START_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SUPPLE_CPU_INTEGER_START_INL
#undef SUPPLE_CPU_INTEGER_START_INL
#else
#define SUPPLE_CPU_INTEGER_START_INL
#endif

#include "cpu/matrix/vectors-inl.hpp"
#include "cpu/quantized/integer_tile.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {

/// Stores what each row's sums start from: the bias, less the zero point's part of the product.
template <int vectors>
HWY_INLINE void find_start(const IntegerStrip& strip, std::int32_t* start) {
  SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
    const int64_t count = v + 1 < vectors ? lanes : bounded(strip.columns - v * lanes);
    auto x = load_some(IntTag(), strip.column_sums + v * lanes, count) * hn::Set(IntTag(), -strip.zero_point);
    if (strip.bias != nullptr) x += load_some(IntTag(), strip.bias + v * lanes, count);
    hn::Store(x, IntTag(), start + v * lanes);
  }
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
