// The shapes of the loops in loops.hpp. Include this after <hwy/foreach_target.h>.

#if defined(SUPPLE_CPU_LOOPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SUPPLE_CPU_LOOPS_INL
#undef SUPPLE_CPU_LOOPS_INL
#else
#define SUPPLE_CPU_LOOPS_INL
#endif

#include <algorithm>
#include <utility>

#include "cpu/formulas-inl.hpp"
#include "cpu/loops.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {

/// Booleans are handled as bytes, since a `bool` that is neither 0 nor 1 is undefined.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

/// Walks one operand of a loop.
template <class T>
struct Cursor {
  HWY_INLINE explicit Cursor(const Slot& slot)
      : row(slot.data), row_bytes(slot.row_bytes), column_mask(-slot.step) {}

  HWY_INLINE const Stored<T>* at(int64_t column) const {
    return reinterpret_cast<const Stored<T>*>(row) + (column & column_mask);
  }

  HWY_INLINE T element(int64_t group_start, int index) const {
    return static_cast<T>(at(group_start)[index]);
  }

  const std::byte* row;
  int64_t row_bytes;
  int64_t column_mask;
};

/// Computes elements one by one, in runs of a fixed length that the compiler turns into vectors where it can.
template <class Function>
struct ByElements {
  /// The compiler uses no vector wider than a run of the narrowest type.
  static constexpr int64_t width = 64;

  template <int count, class Result>
  static HWY_INLINE void run(Stored<Result>* row, int64_t column, const auto&... cursors) {
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (int i = 0; i < count; ++i) row[column + i] = Function()(cursors.element(column, i)...);
  }

  template <class Result, class... Operands>
  static HWY_INLINE void whole(Stored<Result>* row, int64_t column, const Cursor<Operands>&... cursors) {
    if constexpr (std::min({sizeof(Result), sizeof(Operands)...}) * group_size < width) {
      if ((cursors.column_mask & ...) != 0) return run<width, Result>(row, column, cursors...);
    }
    for (int64_t i = 0; i < width; i += group_size) run<group_size, Result>(row, column + i, cursors...);
  }

  template <class Result>
  static HWY_INLINE void rest(Stored<Result>* row, int64_t column, int64_t end, const auto&... cursors) {
    for (; column + group_size <= end; column += group_size) run<group_size, Result>(row, column, cursors...);
    for (; column < end; ++column) run<1, Result>(row, column, cursors...);
  }
};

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

#if SUPPLE_CONVERTS_FLOAT16
HWY_INLINE Floats read(const Float16* source, int64_t count) { return load_first(source, count); }
HWY_INLINE void write(Floats x, Float16* target, int64_t count) { store_first(x, target, count); }
#endif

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

/// The `Loop` that applies `Method` to each row: `whole` to each `width` of columns, then `rest`.
template <class Method, class Result, class... Operands>
struct RowLoop {
  HWY_FLATTEN static void run(const Slot* slots, const std::uint8_t* operands, std::byte* output,
                              int64_t output_row_bytes, int64_t rows, int64_t columns) {
    start(std::index_sequence_for<Operands...>(), slots, operands, output, output_row_bytes, rows, columns);
  }

  template <std::size_t... index>
  static HWY_INLINE void start(std::index_sequence<index...>, const Slot* slots, const std::uint8_t* operands,
                               auto... block) {
    walk(block..., Cursor<Operands>(slots[operands[index]])...);
  }

  static HWY_INLINE void walk(std::byte* output, int64_t output_row_bytes, int64_t rows, int64_t columns,
                              Cursor<Operands>... cursors) {
    const int64_t whole = columns & -Method::width;
    while (true) {
      auto* row = reinterpret_cast<Stored<Result>*>(output);
      int64_t column = 0;
      for (; column < whole; column += Method::width) Method::template whole<Result>(row, column, cursors...);
      if (column < columns) Method::template rest<Result>(row, column, columns, cursors...);
      if (--rows == 0) return;
      output += output_row_bytes;
      ((cursors.row += cursors.row_bytes), ...);
    }
  }
};

/// The loop of `formula` on `T`, computed by `Method`; null if `T` is outside the formula's domain.
template <template <class> class Method, class T, math::Formula formula>
constexpr Loop make_loop() {
  constexpr math::FormulaInfo info = math::info_of(formula);
  constexpr int domain = std::is_same_v<T, bool> ? math::booleans
                         : math::Integer<T>      ? math::integers
                                                 : math::floats;
  using Result = std::conditional_t<info.gives_boolean, bool, T>;
  using First = std::conditional_t<formula == math::Formula::Where, bool, T>;
  using Chosen = Method<Definition<formula>>;
  if constexpr ((info.domain & domain) == 0) {
    return nullptr;
  } else if constexpr (info.arity == 1) {
    return RowLoop<Chosen, Result, First>::run;
  } else if constexpr (info.arity == 2) {
    return RowLoop<Chosen, Result, First, T>::run;
  } else {
    return RowLoop<Chosen, Result, First, T, T>::run;
  }
}

template <template <class> class Method, class T>
Loop find_loop(math::Formula formula) {
#define SUPPLE_LOOP(Name, ...) make_loop<Method, T, math::Formula::Name>(),
  static constexpr Loop loops[] = {nullptr, nullptr, nullptr, SUPPLE_FORMULAS(SUPPLE_LOOP)};
#undef SUPPLE_LOOP
  return loops[static_cast<int>(formula)];
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
