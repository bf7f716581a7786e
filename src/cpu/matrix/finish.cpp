#include "cpu/matrix/finish.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matrix/finish.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matrix/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

template <class Addend, class Result>
HWY_FLATTEN bool finish(const Finish::Block& shared_block) {
  const Finish::Block block = shared_block;
  Narrower<Result> narrower(block.relu);
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto step = [&](int64_t column, int64_t count) HWY_ATTR {
      Floats x = load_first(block.sums.data + row * block.sums.stride + column, count);
      if constexpr (!std::is_void_v<Addend>) {
        x += load_first(static_cast<const Addend*>(block.addend) + row * block.addend_stride + column, count);
      }
      narrower.store(x, static_cast<Result*>(block.results) + row * block.result_stride + column, count);
    };
    int64_t column = 0;
    for (; column + 4 * lanes <= block.columns; column += 4 * lanes) {
      SUPPLE_UNROLLED for (int v = 0; v < 4; ++v) step(column + v * lanes, lanes);
    }
    for (; column < block.columns; column += lanes) step(column, std::min(lanes, block.columns - column));
  }
  return narrower.all_are_finite();
}

using FinishLoop = decltype(Finish::loop);

}  // namespace

FinishLoop find_finish(const SimpleEpilogue& epilogue) {
  return with_floats(epilogue.result, [&]<class Result>(Result) -> FinishLoop {
    if constexpr (!can_narrow_to<Result>) {
      return nullptr;
    } else {
      if (!epilogue.addend) return finish<void, Result>;
      return with_floats(*epilogue.addend,
                         []<class Addend>(Addend) -> FinishLoop { return finish<Addend, Result>; });
    }
  });
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(find_finish);

Finish Finish::of(const SimpleEpilogue& epilogue) {
  return {SUPPLE_DISPATCH(find_finish)(epilogue), epilogue};
}

std::optional<SimpleEpilogue> SimpleEpilogue::of(const math::Tape& tape) {
  using math::Formula;
  const math::Instruction* next = tape.instructions.begin();
  // If the next instruction is that one, takes it, and puts its number in the place of `value`.
  const auto take = [&](Formula formula, int& value, int other = 0) {
    if (next == tape.instructions.end() || next->formula != formula) return false;
    if (std::minmax<int>({next->operands[0], next->operands[1]}) != std::minmax({value, other})) return false;
    value = static_cast<int>(tape.inputs.size + (next++ - tape.instructions.begin()));
    return true;
  };
  int value = 0;
  int addend = 1;
  int watched = 0;
  SimpleEpilogue simple{.is_watched = take(Formula::Watch, watched)};
  if (tape.inputs.size > 1 + int{simple.is_watched}) {
    simple.addend = tape.inputs[1];
    if (is_half(tape.inputs[1])) take(Formula::Cast, addend);
    if (!take(Formula::Add, value, addend)) return std::nullopt;
  }
  simple.relu = take(Formula::Relu, value);
  if (take(Formula::Cast, value)) simple.result = tape.instructions.back().type;
  return next == tape.instructions.end() ? std::optional(simple) : std::nullopt;
}

}  // namespace supple::cpu
#endif
