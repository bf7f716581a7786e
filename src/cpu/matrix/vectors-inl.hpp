// A block of sums in registers, for the target being compiled. Include this after <hwy/foreach_target.h>.

#if defined(SUPPLE_CPU_MATRIX_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SUPPLE_CPU_MATRIX_VECTORS_INL
#undef SUPPLE_CPU_MATRIX_VECTORS_INL
#else
#define SUPPLE_CPU_MATRIX_VECTORS_INL
#endif

#include <type_traits>

#include "base/memory.hpp"
#include "cpu/matrix/tile.hpp"
#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {

inline constexpr int panel_vectors = HWY_ARCH_ARM_A64 || lanes == 16 ? 4 : 2;
static_assert(panel_vectors * lanes <= max_panel_columns);

/// Calls `function` with the number of vectors that hold `columns` of a panel, as a constant.
template <int vectors = panel_vectors, class Function>
HWY_INLINE void with_vectors_for(int64_t columns, const Function& function) {
  if constexpr (vectors > 1) {
    if (columns <= (vectors - 1) * lanes) return with_vectors_for<vectors - 1>(columns, function);
  }
  function(std::integral_constant<int, vectors>());
}

/// Calls `function` with an element of `type`: float32 or a 16-bit float.
template <class Function>
HWY_INLINE auto with_floats(DataType type, const Function& function) {
  if (type == DataType::float32) return function(float{});
  return type == DataType::float16 ? function(Float16{}) : function(BFloat16{});
}

/// Walks through the upcoming memory, a little at each step along the depth. A wide tile needs more than a
/// cache line at a step, and takes the two halves side by side.
struct Prefetcher {
  const char* next = nullptr;
  int64_t step = 0;
  int64_t half = 0;

  /// For the tiles of so many `rows`, which take `depth` steps each.
  template <int vectors>
  static HWY_INLINE Prefetcher over(const std::byte* upcoming, int64_t bytes, int64_t rows, int64_t depth) {
    const auto* start = reinterpret_cast<const char*>(upcoming);
    if (bytes == 0) return {start};
    if (vectors > 2) bytes /= 2;
    return {start, std::min(divide_up(bytes, divide_up(rows, tile_rows) * depth), memory_alignment), bytes};
  }

  template <int vectors>
  HWY_INLINE void advance() {
    __builtin_prefetch(next, 0, 2);
    if constexpr (vectors > 2) __builtin_prefetch(next + half, 0, 2);
    next += step;
  }
};

/// Calls `visit(height, rows)` for rows that divide into tiles of that height. The tiles have nearly one
/// height, since a short one would wait for its weights.
template <int most_rows = tile_rows, class Visit>
HWY_INLINE void for_each_height(int64_t rows, const Visit& visit) {
  if (rows <= most_rows) return visit(rows, {0, rows});
  const int64_t tiles = divide_up(rows, most_rows);
  const int64_t height = divide_up(rows, tiles);
  const int64_t tall_end = rows - (tiles * height - rows) * (height - 1);
  visit(height, {0, tall_end});
  if (tall_end < rows) visit(height - 1, {tall_end, rows});
}

/// `count`, which is at most `lanes`, in a form that lets the compiler make its mask without a branch.
constexpr int64_t bounded(int64_t count) { return count & (2 * lanes - 1); }

template <class T>
inline constexpr bool can_narrow_to = std::is_base_of_v<BFloat16, T> ||
                                      (std::is_same_v<T, Float16> && SUPPLE_CONVERTS_FLOAT16);

/// Stores `relu(x)`, of which the step is optional, as 16-bit floats, and notes whether each `x` fits them.
template <class T>
class Narrower {
 public:
  HWY_INLINE explicit Narrower(bool relu)
      : floor_(broadcast(relu ? 0 : -__builtin_inff())), greatest_(hn::Zero(IntTag())) {}

  HWY_INLINE void store(Floats x, T* target, int64_t count) {
    greatest_ = hn::Max(greatest_, hn::BitCast(IntTag(), hn::Abs(x)));
    store_first(at_least(x, floor_), target, count);
  }

  HWY_INLINE bool all_are_finite() const {
    // The bits of the least float32 that is stored as an infinity.
    return hn::AllTrue(IntTag(),
                       greatest_ < hn::Set(IntTag(), std::is_same_v<T, Float16> ? 0x477FF000 : 0x7F7F8000));
  }

 private:
  Floats floor_;
  hn::Vec<IntTag> greatest_;
};

/// In memory, only the first `last` lanes of each row's last vector exist.
template <int rows, int vectors>
struct Sums {
  // NOLINTNEXTLINE(modernize-use-equals-default): on Arm, GCC builds a defaulted one for the wrong target.
  HWY_INLINE Sums() {}

  Floats at[rows][vectors];

  static HWY_INLINE Floats read(const float* row, int vector, int64_t last) {
    return vector + 1 < vectors ? load(row + vector * lanes)
                                : load_first(row + vector * lanes, bounded(last));
  }

  HWY_INLINE void clear(float value = 0) {
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) at[r][v] = broadcast(value);
    }
  }

  /// Starts from `values`, or from zeros if they are absent.
  HWY_INLINE void start(Rows<const float> values, int64_t last) {
    if (!values) return clear();
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r, values.data += values.stride) {
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) at[r][v] = read(values.data, v, last);
    }
  }

  HWY_INLINE void add(const Sums& other) {
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) at[r][v] += other.at[r][v];
    }
  }

  HWY_INLINE void scale(float factor) {
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) at[r][v] *= broadcast(factor);
    }
  }

  template <class T>
  HWY_INLINE void narrow(Narrowing& narrowing, int64_t row, int64_t last) {
    const auto count = [last](int vector) { return vector + 1 < vectors ? lanes : bounded(last); };
    if (const Rows<const std::uint16_t> addend = narrowing.addend.from(row, 0)) {
      SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
        SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
          at[r][v] +=
              load_first(reinterpret_cast<const T*>(addend.data) + r * addend.stride + v * lanes, count(v));
        }
      }
    }
    const Rows<std::uint16_t> results = narrowing.results.from(row, 0);
    Narrower<T> narrower(narrowing.relu);
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
        narrower.store(at[r][v], reinterpret_cast<T*>(results.data) + r * results.stride + v * lanes,
                       count(v));
      }
    }
    if (!narrower.all_are_finite()) narrowing.is_finite = false;
  }

  /// Stores `relu(sums + addend)`, of which both steps are optional.
  HWY_INLINE void finish(Rows<const float> addend, const Ending& ending, Rows<float> target, int64_t last) {
    if (addend) {
      SUPPLE_UNROLLED for (int r = 0; r < rows; ++r, addend.data += addend.stride) {
        SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) at[r][v] += read(addend.data, v, last);
      }
    }
    if (ending.doubt != nullptr) {
      // A total that overflows by itself only costs a second look.
      Floats totals[vectors];
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
        totals[v] = at[0][v];
        SUPPLE_UNROLLED for (int r = 1; r < rows; ++r) totals[v] += at[r][v];
        if (v > 0) totals[0] += totals[v];
      }
      if (!hn::AllTrue(FloatTag(), hn::IsFinite(totals[0])))
        ending.doubt->store(true, std::memory_order_relaxed);
    }
    if (ending.relu) {
      SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
        SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) at[r][v] = at_least(at[r][v], broadcast(0));
      }
    }
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r, target.data += target.stride) {
      SUPPLE_UNROLLED for (int v = 0; v + 1 < vectors; ++v) store(at[r][v], target.data + v * lanes);
      store_first(at[r][vectors - 1], target.data + (vectors - 1) * lanes, bounded(last));
    }
  }

  /// Does all that is left of the strip's formula, for the rows from `row` on. Its weights are `Number`s.
  template <class Number>
  HWY_INLINE void end(const Strip& strip, int64_t row, int64_t last) {
    if (strip.scale != 1) scale(strip.scale);
    if constexpr (can_narrow_to<Number>) {
      if (strip.narrowing != nullptr) return narrow<Number>(*strip.narrowing, row, last);
    }
    finish(strip.addend.from(row, 0), strip.ending, strip.c.from(row, 0), last);
  }
};

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
