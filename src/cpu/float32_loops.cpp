#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/float32_loops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/loops-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

using ByteTag = hn::Rebind<std::uint8_t, FloatTag>;

HWY_INLINE Floats read(const float* source, int64_t count) { return load_some(FloatTag(), source, count); }

HWY_INLINE FloatMask read(const std::uint8_t* source, int64_t count) {
  const auto words = hn::PromoteTo(IntTag(), load_some(ByteTag(), source, count));
  return hn::RebindMask(FloatTag(), hn::Zero(IntTag()) < words);
}

HWY_INLINE void write(Floats x, float* target, int64_t count) { store_some(FloatTag(), x, target, count); }

HWY_INLINE void write(FloatMask x, std::uint8_t* target, int64_t count) {
  const auto words = hn::IfThenElseZero(hn::RebindMask(IntTag(), x), hn::Set(IntTag(), 1));
  store_some(ByteTag(), hn::DemoteTo(ByteTag(), words), target, count);
}

/// Takes several vectors at once. A polynomial is one long chain of dependent steps, and the processor
/// overlaps too few of those unless they are interleaved in the code.
template <class Function>
struct ByVectors {
  static constexpr int together = HWY_TARGET <= HWY_AVX3 ? 4 : 2;
  static constexpr int64_t width = together * lanes;

  template <class Result>
  static HWY_INLINE void whole(Stored<Result>* row, int64_t column, const auto&... cursors) {
    decltype(Function()(read(cursors.at(0), lanes)...)) results[together];
#pragma GCC unroll 4
    for (int i = 0; i < together; ++i)
      results[i] = Function()(read(cursors.at(column + i * lanes), lanes)...);
#pragma GCC unroll 4
    for (int i = 0; i < together; ++i) write(results[i], row + column + i * lanes, lanes);
  }

  template <class Result>
  static HWY_INLINE void rest(Stored<Result>* row, int64_t column, int64_t end, const auto&... cursors) {
    for (; column < end; column += lanes) {
      const int64_t count = std::min(lanes, end - column);
      write(Function()(read(cursors.at(column), count)...), row + column, count);
    }
  }
};

}  // namespace

Loop find_float32_loop(math::Formula formula) { return find_loop<ByVectors, float>(formula); }

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(find_float32_loop);

Loop float32_loop(math::Formula formula) { return SUPPLE_DISPATCH(find_float32_loop)(formula); }

}  // namespace supple::cpu
#endif
