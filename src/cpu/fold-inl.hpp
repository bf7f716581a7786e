// Combining many values into one. Include this after <hwy/foreach_target.h>.

#if defined(SUPPLE_CPU_FOLD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SUPPLE_CPU_FOLD_INL
#undef SUPPLE_CPU_FOLD_INL
#else
#define SUPPLE_CPU_FOLD_INL
#endif

#include <algorithm>

#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {

/// Combines the lanes of `x`, and leaves the result in each.
template <class Combine>
HWY_INLINE Floats fold_lanes(Combine combine, Floats x) {
  const FloatTag tag;
#if HWY_TARGET <= HWY_AVX3
  x = combine(x, hn::ConcatLowerUpper(tag, x, x));
#endif
#if HWY_TARGET <= HWY_AVX2
  x = combine(x, hn::SwapAdjacentBlocks(x));
#endif
  x = combine(x, hn::Shuffle1032(x));
  return combine(x, hn::Reverse2(tag, x));
}

/// Combines `start` with `term(i)` for each multiple `i` of `step` below `end`, which is one too. Four chains
/// hide the latency of `combine`, and summing in batches keeps the rounding error of a long sum small.
template <std::int64_t step, class Combine, class V, class Term>
HWY_INLINE V fold(Combine combine, V start, std::int64_t end, const Term& term) {
  std::int64_t i = 0;
  while (end - i >= 4 * step) {
    const std::int64_t last = std::min(end, i + 256 * step) - 4 * step;
    V a = term(i);
    V b = term(i + step);
    V c = term(i + 2 * step);
    V d = term(i + 3 * step);
    for (i += 4 * step; i <= last; i += 4 * step) {
      a = combine(a, term(i));
      b = combine(b, term(i + step));
      c = combine(c, term(i + 2 * step));
      d = combine(d, term(i + 3 * step));
    }
    start = combine(start, combine(combine(a, b), combine(c, d)));
  }
  for (; i < end; i += step) start = combine(start, term(i));
  return start;
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
