#include "cpu/line_loops.hpp"

#include <bit>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/line_loops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/fold-inl.hpp"
#include "cpu/formulas-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

using math::Finish;
using math::Formula;

/// What the formulas take at once: one element, or a vector of float32.
template <class T>
struct Pack {
  using Value = T;
  static constexpr int64_t size = 1;

  static HWY_INLINE T read(const T* source, int64_t /*count*/ = size) { return *source; }
  static HWY_INLINE T read(const T* source, int64_t count, T rest) { return count != 0 ? *source : rest; }
  static HWY_INLINE void write(T x, T* target, int64_t /*count*/) { *target = x; }
  static HWY_INLINE T collapse(auto /*combine*/, T x) { return x; }

  /// A bit for each lane that holds its line's extreme. A line with a NaN has that as its extreme.
  static HWY_INLINE unsigned matches(T x, T extreme) { return x == extreme || is_nan(x); }
};

template <>
struct Pack<float> {
  using Value = Floats;
  static constexpr int64_t size = lanes;

  static HWY_INLINE Floats read(const auto* source, int64_t count = size) {
    return load_first(source, count);
  }
  static HWY_INLINE Floats read(const auto* source, int64_t count, Floats rest) {
    return load_first(source, count, rest);
  }
  static HWY_INLINE void write(Floats x, float* target, int64_t count) { store_first(x, target, count); }
  static HWY_INLINE float collapse(auto combine, Floats x) { return hn::GetLane(fold_lanes(combine, x)); }

  static HWY_INLINE unsigned matches(Floats x, Floats extreme) {
    std::uint8_t bits[8] = {};
    hn::StoreMaskBits(FloatTag(), hn::Or(x == extreme, is_nan(x)), bits);
    return bits[0] | bits[1] << 8;
  }
};

HWY_NOINLINE void put_narrow(const float* values, int64_t count, DataType type, std::uint16_t* target) {
  const bool is_float16 = type == DataType::float16;
  std::transform(values, values + count, target,
                 [=](float x) { return is_float16 ? to_float16(x).bits : to_bfloat16(x).bits; });
}

/// Lines of `Stored` elements, combined as `T`.
template <class T, class Stored, Formula formula>
struct Lines {
  using P = Pack<T>;
  using V = typename P::Value;
  using Combine = Definition<formula>;
  static constexpr T identity = math::identity_of<T>(formula);

  /// Calls `visit(start, count)` for the packs of a row.
  static HWY_INLINE void for_each_pack(int64_t size, const auto& visit) {
    int64_t start = 0;
    for (; start + P::size <= size; start += P::size) visit(start, P::size);
    if (start < size) visit(start, size - start);
  }

  /// Stores an element, or some of a pack, in the output's type.
  template <class Values>
  static HWY_INLINE void put(const LineBlock& block, int64_t at, Values x, int64_t count = 1) {
    const auto write = [&](T* target) HWY_ATTR {
      if constexpr (std::is_same_v<Values, T>) {
        *target = x;
      } else {
        P::write(x, target, count);
      }
    };
    if constexpr (std::is_same_v<T, float>) {
      if (is_half(block.output_type)) {
        float wide[lanes];
        write(wide);
        return put_narrow(wide, count, block.output_type, static_cast<std::uint16_t*>(block.output) + at);
      }
    }
    write(static_cast<T*>(block.output) + at);
  }

  static HWY_INLINE T combine_adjacent(const Stored* line, int64_t extent) {
    if (extent <= 4) {  // Fewer steps than collapsing a vector takes.
      T total = identity;
      for (int64_t i = 0; i < extent; ++i) total = Combine()(total, math::convert<T>(line[i]));
      return total;
    }
    const int64_t body = extent & -P::size;
    const V last = P::read(line + body, extent - body, splat<V>(identity));
    return P::collapse(Combine(), fold<P::size>(Combine(), last, body,
                                                [=](int64_t i) HWY_ATTR { return P::read(line + i); }));
  }

  /// Combines `count` lines that lie side by side, into `totals`, which has room for whole packs.
  static HWY_INLINE void combine_across(const Stored* lines, int64_t extent, int64_t stride, int64_t count,
                                        T* totals) {
    for_each_pack(count, [=](int64_t start, int64_t)
                             HWY_ATTR { P::write(splat<V>(identity), totals + start, P::size); });
    // A few rows at a time are few enough streams for the prefetcher. Narrow rows are one stream in all.
    const int64_t batch = stride <= 64 ? 64 : 8;
    for (int64_t first = 0; first < extent; first += batch) {
      const int64_t rows = std::min(batch, extent - first);
      for_each_pack(count, [=](int64_t start, int64_t size) HWY_ATTR {
        const Stored* top = lines + first * stride + start;
        const V total = fold<1>(Combine(), P::read(totals + start), rows,
                                [=](int64_t row) HWY_ATTR { return P::read(top + row * stride, size); });
        P::write(total, totals + start, P::size);
      });
    }
  }

  static HWY_INLINE unsigned matches(const Stored* values, int64_t count, V extreme) {
    return P::matches(P::read(values, count), extreme) & ((1U << count) - 1);
  }

  static HWY_INLINE int64_t find_adjacent(const Stored* line, int64_t extent, T extreme, Finish finish) {
    const bool first = finish == Finish::first_position;
    for (int64_t done = 0; done < extent; done += P::size) {
      const int64_t count = std::min(P::size, extent - done);
      const int64_t start = first ? done : extent - done - count;
      if (const unsigned found = matches(line + start, count, splat<V>(extreme))) {
        return start + (first ? std::countr_zero(found) : std::bit_width(found) - 1);
      }
    }
    return 0;
  }

  static HWY_INLINE void find_across(const Stored* lines, int64_t extent, int64_t stride, int64_t count,
                                     const T* extremes, Finish finish, int64_t* positions) {
    std::fill_n(positions, count, 0);
    for (int64_t step = 0; step < extent; ++step) {
      const int64_t row = finish == Finish::last_position ? step : extent - 1 - step;
      const Stored* values = lines + row * stride;
      for_each_pack(count, [=](int64_t start, int64_t size) HWY_ATTR {
        for (unsigned found = matches(values + start, size, P::read(extremes + start)); found != 0;
             found &= found - 1) {
          positions[start + std::countr_zero(found)] = row;
        }
      });
    }
  }

  HWY_FLATTEN static void reduce(LineBlock block, Finish finish) {
    constexpr bool has_positions = formula == Formula::Max || formula == Formula::Min;
    const auto [outer, extent, count] = block.part;
    const int64_t inner = block.whole.inner;
    const int64_t outer_stride = block.whole.extent * inner;
    const Stored* lines = static_cast<const Stored*>(block.input);
    auto* positions = static_cast<int64_t*>(block.output);
    for (int64_t place = 0; place < outer * inner; place += inner, lines += outer_stride) {
      if (inner == 1) {
        const T total = combine_adjacent(lines, extent);
        if (has_positions && finish != Finish::value) {
          positions[place] = find_adjacent(lines, extent, total, finish);
        } else {
          put(block, place, total);
        }
        continue;
      }
      HWY_ALIGN T totals[max_block_lines];
      combine_across(lines, extent, inner, count, totals);
      if (has_positions && finish != Finish::value) {
        find_across(lines, extent, inner, count, totals, finish, positions + place);
      } else {
        for_each_pack(count, [&](int64_t start, int64_t size)
                                 HWY_ATTR { put(block, place + start, P::read(totals + start), size); });
      }
    }
  }

  HWY_FLATTEN static void accumulate(LineBlock block, bool exclusive, bool reverse) {
    const auto [outer, extent, count] = block.part;
    const int64_t inner = block.whole.inner;
    const int64_t step = reverse ? -inner : inner;
    const Stored* input = static_cast<const Stored*>(block.input);
    for (int64_t line = 0; line < outer; ++line) {
      int64_t at = (line * extent + (reverse ? extent - 1 : 0)) * inner;
      if (inner == 1) {
        T total = identity;
        for (int64_t i = 0; i < extent; ++i, at += step) {
          const T before = std::exchange(total, Combine()(total, math::convert<T>(input[at])));
          put(block, at, exclusive ? before : total);
        }
        continue;
      }
      HWY_ALIGN T totals[max_block_lines];
      for_each_pack(count, [&](int64_t start, int64_t)
                               HWY_ATTR { P::write(splat<V>(identity), totals + start, P::size); });
      for (int64_t i = 0; i < extent; ++i, at += step) {
        for_each_pack(count, [&](int64_t start, int64_t size) HWY_ATTR {
          const V before = P::read(totals + start);
          const V total = Combine()(before, P::read(input + at + start, size));
          P::write(total, totals + start, P::size);
          put(block, at + start, exclusive ? before : total, size);
        });
      }
    }
  }

  static constexpr LineLoops loops = {reduce, accumulate};
};

template <class T, class Stored = T>
LineLoops loops_for(Formula combine) {
  switch (combine) {
    case Formula::Add: return Lines<T, Stored, Formula::Add>::loops;
    case Formula::Mul: return Lines<T, Stored, Formula::Mul>::loops;
    case Formula::Max: return Lines<T, Stored, Formula::Max>::loops;
    case Formula::Min: return Lines<T, Stored, Formula::Min>::loops;
    default: fail<UnsupportedError>("lines cannot be combined by {}", info_of(combine).name);
  }
}

}  // namespace

LineLoops find_line_loops(Formula combine, DataType type) {
  switch (type) {
    case DataType::float32: return loops_for<float>(combine);
    case DataType::float16: return loops_for<float, Float16>(combine);
    case DataType::bfloat16: return loops_for<float, BFloat16>(combine);
    case DataType::float64: return loops_for<double>(combine);
    case DataType::int32: return loops_for<std::int32_t>(combine);
    case DataType::int64: return loops_for<std::int64_t>(combine);
    case DataType::uint64: return loops_for<std::uint64_t>(combine);
    default: fail<UnsupportedError>("lines cannot be combined in {}", name_of(type));
  }
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(find_line_loops);

LineLoops line_loops(math::Reducer reducer, DataType type) {
  return SUPPLE_DISPATCH(find_line_loops)(info_of(reducer).combine, type);
}

}  // namespace supple::cpu
#endif
