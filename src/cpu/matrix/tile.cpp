// Otherwise GCC spills vectors in the tile's innermost loop: on x86 by allocating registers loop by loop,
// which costs 6%, and on Arm by loading all the rows' values first.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("ira-region=one", "no-schedule-insns")
#endif

#include "cpu/matrix/tile.hpp"

#include <cstring>

#include "cpu/amx/amx.hpp"
#include "math/elements.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matrix/tile.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matrix/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

template <int rows, int vectors>
HWY_INLINE void add_step(Sums<rows, vectors>& sums, const float* const (&a)[rows], int64_t k, const auto* b) {
  Floats weights[vectors];
  SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) weights[v] = load(b + v * lanes);
  SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
    const Floats x = broadcast(a[r][k]);
    SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
      sums.at[r][v] = hn::MulAdd(x, weights[v], sums.at[r][v]);
    }
  }
}

/// An element of `bfloat16_pairs`.
struct Pair {
  float bits;
};

#if HWY_TARGET <= HWY_AVX3
template <int rows, int vectors>
HWY_INLINE void add_step(Sums<rows, vectors>& sums, const float* const (&a)[rows], int64_t k, const Pair* b) {
  Floats weights[vectors];
  SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) weights[v] = load(&b[v * lanes].bits);
  SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
    float pair = 0;
    std::memcpy(&pair, static_cast<const void*>(a[r] + k), sizeof pair);  // It is aligned only to its halves.
    const Floats x = broadcast(pair);
    SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
      // As an intrinsic, it would need a target of its own.
      asm("vdpbf16ps %2, %1, %0" : "+v"(sums.at[r][v].raw) : "v"(x.raw), "v"(weights[v].raw));
    }
  }
}
#endif

template <class B, int rows, int vectors>
HWY_INLINE void add_segment(Sums<rows, vectors>& sums, const float* const (&a)[rows], Rows<const B> b,
                            int64_t depth, Prefetcher& prefetcher, Fetch fetch) {
  // Two units with a latency of four need eight independent sums, so a small tile keeps several sets.
  constexpr int sets = std::clamp(8 / (rows * vectors), rows <= 2 ? 2 : 1, 4);
  int64_t k = 0;
  if constexpr (sets > 1) {
    Sums<rows, vectors> others[sets - 1];
    SUPPLE_UNROLLED for (int set = 1; set < sets; ++set) others[set - 1].clear();
    // Memory delivers several streams faster than one, if they are long enough for its prefetcher.
    const int64_t steps = depth / sets;
    const bool splits = steps * vectors * lanes * int64_t{sizeof(B)} >= 64 << 10;
    const int64_t apart = splits ? steps : 1;
    const int64_t step = splits ? 1 : sets;
    for (int64_t first = 0; first < steps * step; first += step) {
      SUPPLE_UNROLLED for (int set = 0; set < sets; ++set) {
        const int64_t row = first + set * apart;
        if constexpr (rows <= 2) fetch_beyond<sizeof(B) * vectors * lanes>(b.data + row * b.stride, fetch);
        add_step(set == 0 ? sums : others[set - 1], a, row, b.data + row * b.stride);
      }
    }
    k = sets * steps;
    b.data += k * b.stride;
    SUPPLE_UNROLLED for (int set = 1; set < sets; ++set) sums.add(others[set - 1]);
  }
  for (; k < depth; ++k, b.data += b.stride) {
    prefetcher.advance<vectors>();
    add_step(sums, a, k, b.data);
  }
}

/// Works out the tiles of `rows` rows in `range`.
template <class B, int rows, int vectors>
HWY_NOINLINE void multiply_tiles(const Strip& strip, Range range, Prefetcher& shared_prefetcher) {
  const Left& left = strip.a;
  const int64_t last = strip.columns - (vectors - 1) * lanes;
  // So few rows have nothing to fetch, and the copy would be a good part of a tiny product's time.
  Prefetcher prefetcher = rows > 2 ? shared_prefetcher : Prefetcher{strip.b.elements<char>()};
  for (int64_t row = range.begin; row < range.end; row += rows) {
    Sums<rows, vectors> sums;
    sums.start(strip.start.from(row, 0), last);
    for (int64_t segment = 0; segment < left.segments; ++segment) {
      const float* a[rows];
      if (!left.find_runs(row, segment, strip.a_offset, a)) continue;
      const Rows<const B> b{strip.b.elements<B>() + left.row_met_by(segment) * strip.b.row_stride,
                            strip.b.row_stride};
      add_segment(sums, a, b, left.depth, prefetcher, strip.fetch);
    }
    sums.template end<std::conditional_t<std::is_same_v<B, Pair>, BFloat16, B>>(strip, row, last);
  }
  if (rows > 2) shared_prefetcher = prefetcher;
}

template <class B, int vectors>
void multiply_strip(const Strip& strip) {
  using Function = void (*)(const Strip&, Range, Prefetcher&);
  static constexpr Function of_height[tile_rows] = {
      multiply_tiles<B, 1, vectors>, multiply_tiles<B, 2, vectors>, multiply_tiles<B, 3, vectors>,
      multiply_tiles<B, 4, vectors>, multiply_tiles<B, 5, vectors>, multiply_tiles<B, 6, vectors>};
  Prefetcher prefetcher =
      Prefetcher::over<vectors>(strip.upcoming_bytes > 0 ? strip.upcoming : strip.b.data,
                                strip.upcoming_bytes, strip.a.rows, strip.a.segments * strip.a.depth);
  for_each_height(strip.a.rows,
                  [&](int64_t height, Range rows) { of_height[height - 1](strip, rows, prefetcher); });
}

/// The sum of each vector's lanes, in the lane of its number. There is one vector, or one for each lane.
template <int count>
HWY_INLINE Floats sum_each(Floats (&vectors)[count]) {
  if constexpr (count == 1) return hn::SumOfLanes(FloatTag(), vectors[0]);
  SUPPLE_UNROLLED for (int pairs = count / 2; pairs > 0; pairs /= 2) {
    SUPPLE_UNROLLED for (int i = 0; i < pairs; ++i) {
      vectors[i] = hn::ConcatEven(FloatTag(), vectors[2 * i + 1], vectors[2 * i]) +
                   hn::ConcatOdd(FloatTag(), vectors[2 * i + 1], vectors[2 * i]);
    }
  }
  return vectors[0];
}

/// Sums whose depth lies along the vectors.
template <class B, int rows, int columns>
HWY_INLINE void add_dot_products(Sums<rows, columns>& sums, const Strip& strip, int64_t row, int64_t column) {
  const Left& left = strip.a;
  for (int64_t segment = 0; segment < left.segments; ++segment) {
    const float* a[rows];
    if (!left.find_runs(row, segment, strip.a_offset, a)) continue;
    const B* b = strip.b.elements<B>() + left.row_met_by(segment) + column * strip.b.column_stride;
    const auto add = [&](int64_t k, const auto& read) HWY_ATTR {
      SUPPLE_UNROLLED for (int c = 0; c < columns; ++c) {
        fetch_beyond<1>(b + c * strip.b.column_stride + k, strip.fetch);
        const Floats weights = read(b + c * strip.b.column_stride + k);
        SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
          sums.at[r][c] = hn::MulAdd(read(a[r] + k), weights, sums.at[r][c]);
        }
      }
    };
    int64_t k = 0;
    for (; k + lanes <= left.depth; k += lanes) add(k, [](const auto* x) HWY_ATTR { return load(x); });
    if (k < left.depth) add(k, [&](const auto* x) HWY_ATTR { return load_first(x, left.depth - k); });
  }
}

template <class B, int rows, int columns>
HWY_INLINE void dot_tile(const Strip& strip, int64_t row, int64_t column) {
  // Four columns at a time: more could all fall into one set of the cache.
  constexpr int part = std::min(columns, 4);
  Floats products[rows][columns];
  for (int first = 0; first < columns; first += part) {
    Sums<rows, part> sums;
    sums.clear();
    add_dot_products<B>(sums, strip, row, column + first);
    SUPPLE_UNROLLED for (int i = 0; i < rows * part; ++i) {
      products[i / part][first + i % part] = sums.at[i / part][i % part];
    }
  }
  SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
    Sums<1, 1> line;
    line.start(strip.start.from(row + r, column), columns);
    line.at[0][0] += sum_each(products[r]);
    line.scale(strip.scale);
    line.finish(strip.addend.from(row + r, column), strip.ending, strip.c.from(row + r, column), columns);
  }
}

template <class B>
HWY_NOINLINE void multiply_by_dot_products(const Strip& strip) {
  const int64_t rows = strip.a.rows;
  int64_t column = 0;
  for (; column + lanes <= strip.columns; column += lanes) {
    for (int64_t row = 0; row < rows; ++row) dot_tile<B, 1, lanes>(strip, row, column);
  }
  for (; column < strip.columns; ++column) {
    int64_t row = 0;
    for (; row + 4 <= rows; row += 4) dot_tile<B, 4, 1>(strip, row, column);
    for (; row < rows; ++row) dot_tile<B, 1, 1>(strip, row, column);
  }
}

void multiply(const Strip& strip) {
#if HWY_TARGET <= HWY_AVX3
  if (strip.b.type == bfloat16_pairs) {
    if (strip.a.table == nullptr && amx::suits(strip.a.rows, strip.a.depth)) return amx::multiply(strip);
    return with_vectors_for(strip.columns,
                            [&](auto vectors) HWY_ATTR { multiply_strip<Pair, vectors>(strip); });
  }
#endif
  with_floats(strip.b.type, [&]<class B>(B) HWY_ATTR {
    if (strip.b.row_stride == 1) return multiply_by_dot_products<B>(strip);
    with_vectors_for(strip.columns, [&](auto vectors) HWY_ATTR { multiply_strip<B, vectors>(strip); });
  });
}

/// Transposes a square of `lanes`, of which only `rows` by `columns` (as the target has them) need exist.
template <class T>
HWY_INLINE void transpose(const StridedMatrix& source, int64_t rows, int64_t columns, Rows<float> target) {
  Floats lines[lanes];
  SUPPLE_UNROLLED for (int i = 0; i < lanes; ++i) {
    lines[i] = i < columns ? load_first(source.elements<T>() + i * source.column_stride, rows) : broadcast(0);
  }
  // Each round rotates the bits of an element's position by one.
  SUPPLE_UNROLLED for (int round = 1; round < lanes; round *= 2) {
    Floats dealt[lanes];
    SUPPLE_UNROLLED for (int i = 0; i < lanes / 2; ++i) {
      dealt[i] = hn::ConcatEven(FloatTag(), lines[2 * i + 1], lines[2 * i]);
      dealt[i + lanes / 2] = hn::ConcatOdd(FloatTag(), lines[2 * i + 1], lines[2 * i]);
    }
    SUPPLE_UNROLLED for (int i = 0; i < lanes; ++i) lines[i] = dealt[i];
  }
  SUPPLE_UNROLLED for (int i = 0; i < lanes; ++i) {
    if (i < rows) store(lines[i], target.data + i * target.stride);
  }
}

template <class T>
HWY_NOINLINE void pack_from(const StridedMatrix& matrix, int64_t rows, int64_t columns, float* target) {
  const StridedMatrix source = matrix;
  const int64_t width = round_up(columns, lanes);
  if (source.column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row, target += width) {
      const T* line = source.elements<T>() + row * source.row_stride;
      int64_t column = 0;
      for (; column + lanes <= columns; column += lanes) store(load(line + column), target + column);
      if (column < columns) store(load_first(line + column, columns - column), target + column);
    }
  } else if (source.row_stride == 1) {
    for (int64_t column = 0; column < columns; column += lanes) {
      for (int64_t row = 0; row < rows; row += lanes) {
        const Rows<float> square{target + row * width + column, width};
        if (row + lanes <= rows && column + lanes <= columns) {
          transpose<T>(source.from(row, column), lanes, lanes, square);
        } else {
          transpose<T>(source.from(row, column), std::min(lanes, rows - row), columns - column, square);
        }
      }
    }
  } else {
    for (int64_t row = 0; row < rows; ++row, target += width) {
      store(broadcast(0), target + width - lanes);
      for (int64_t column = 0; column < columns; ++column) {
        T element;
        std::memcpy(&element, source.from(row, column).data, sizeof element);
        target[column] = math::convert<float>(element);
      }
    }
  }
}

void pack(const StridedMatrix& matrix, int64_t rows, int64_t columns, float* target) {
  with_floats(matrix.type, [&]<class T>(T) HWY_ATTR { pack_from<T>(matrix, rows, columns, target); });
}

}  // namespace

const Tiles& tiles(bool prefetches) {
#if HWY_TARGET <= HWY_AVX3
  const bool has_pairs = __builtin_cpu_supports("avx512bf16");
#else
  const bool has_pairs = false;
#endif
  static const Tiles with{lanes, panel_vectors * lanes, multiply, pack, true, has_pairs};
  static const Tiles without{lanes, panel_vectors * lanes, multiply, pack, false, has_pairs};
  return prefetches ? with : without;
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(tiles);

const Tiles& Tiles::chosen(bool prefetches) { return SUPPLE_DISPATCH(tiles)(prefetches); }

}  // namespace supple::cpu
#endif
