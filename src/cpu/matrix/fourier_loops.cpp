#include "cpu/matrix/fourier_loops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matrix/fourier_loops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matrix/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

using Complexes = Sums<frames_together, 2>;
constexpr int64_t floats_per_phase = frames_together * 2 * lanes;

HWY_INLINE void sum_phases(const FourierBlock& block) {
  const float* filter = block.filters;
  for (int64_t phase = 0; phase < block.phases; ++phase) {
    Complexes sums;
    sums.clear();
    for (int64_t tap = phase; tap < lanes * block.phases; tap += block.phases, filter += 2 * lanes) {
      SUPPLE_UNROLLED for (int frame = 0; frame < frames_together; ++frame) {
        const Floats x = broadcast(block.frames[frame][tap]);
        sums.at[frame][0] = hn::MulAdd(x, load(filter), sums.at[frame][0]);
        sums.at[frame][1] = hn::MulAdd(x, load(filter + lanes), sums.at[frame][1]);
      }
    }
    sums.finish({}, {}, {block.scratch + phase * floats_per_phase, 2 * lanes}, lanes);
  }
}

bool transform(const FourierBlock& shared_block) {
  const FourierBlock block = shared_block;
  sum_phases(block);
  Floats watch = broadcast(0);  // Turns NaN with the first result that is not finite.
  for (int64_t bin = 0; bin < block.bins; bin += lanes) {
    Complexes sums;
    sums.clear();
    const float* part = block.scratch;
    for (int64_t phase = 0, turn = 0; phase < block.phases; ++phase) {
      const Floats cosine = broadcast(block.turns[2 * turn]);
      const Floats sine = broadcast(block.turns[2 * turn + 1]);
      SUPPLE_UNROLLED for (int frame = 0; frame < frames_together; ++frame, part += 2 * lanes) {
        const Floats real = load(part);
        const Floats imaginary = load(part + lanes);
        sums.at[frame][0] = hn::NegMulAdd(imaginary, sine, hn::MulAdd(real, cosine, sums.at[frame][0]));
        sums.at[frame][1] = hn::MulAdd(real, sine, hn::MulAdd(imaginary, cosine, sums.at[frame][1]));
      }
      turn += bin / lanes;
      if (turn >= block.phases) turn -= block.phases;
    }
    const int64_t count = bounded(std::min(lanes, block.bins - bin));
    SUPPLE_UNROLLED for (int frame = 0; frame < frames_together; ++frame) {
      if (frame >= block.count) continue;
      watch += (sums.at[frame][0] + sums.at[frame][1]) * broadcast(0);
      float* results = block.results.data + frame * block.results.stride + bin;
      store_first(sums.at[frame][0], results, count);
      store_first(sums.at[frame][1], results + block.bins, count);
    }
  }
  return hn::AllTrue(FloatTag(), watch == broadcast(0));
}

}  // namespace

const FourierLoops& fourier_loops() {
  static constexpr FourierLoops loops{lanes, transform};
  return loops;
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(fourier_loops);

const FourierLoops& FourierLoops::chosen() { return SUPPLE_DISPATCH(fourier_loops)(); }

}  // namespace supple::cpu
#endif
