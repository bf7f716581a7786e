// See cpu/matrix/tile.cpp.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("ira-region=one", "no-schedule-insns")
#endif

#include "cpu/matrix/crossed_loops.hpp"

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matrix/crossed_loops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matrix/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
#if HWY_TARGET <= HWY_AVX3  // With 16 registers, the tile is slower than the plain one.
namespace {

HWY_INLINE float total_of(Floats x) { return hn::GetLane(hn::SumOfLanes(FloatTag(), x)); }

/// Half the binary logarithm of a mean square, rounded.
HWY_INLINE int octaves_of_root(float mean_square) {
  return (static_cast<int>(std::bit_cast<std::uint32_t>(mean_square) >> 23) - 126) >> 1;
}

/// `n` is in [-126, 127].
HWY_INLINE float two_to_the(int n) { return std::bit_cast<float>((n + 127) << 23); }

/// Calls `function` with a pointer to the panel's elements, and the number of vectors in a row.
template <class Function>
HWY_INLINE void with_elements(const StridedMatrix& matrix, const Function& function) {
  with_floats(matrix.type, [&]<class B>(B) HWY_ATTR {
    with_vectors_for(matrix.row_stride,
                     [&](auto vectors) HWY_ATTR { function(matrix.elements<B>(), vectors); });
  });
}

void survey(const FactoredPanel& panel, const Survey& totals) {
  with_elements(panel.matrix, [&]<int vectors>(const auto* b, std::integral_constant<int, vectors>) HWY_ATTR {
    Sums<3, vectors> columns;
    columns.clear();
    for (int64_t k = 0; k < panel.depth; ++k) {
      const Floats row_factor = broadcast(panel.row_factors[k]);
      Floats sums = load(totals.row_sums + k * lanes);
      Floats slights = load(totals.row_slights + k * lanes);
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v, b += lanes) {
        const Floats column_factor = load(panel.column_factors + v * lanes);
        const Floats size = hn::Abs(load(b) * column_factor * row_factor);
        const FloatMask counts = hn::And(column_factor != broadcast(0), row_factor != broadcast(0));
        const Floats slight =
            hn::IfThenElseZero(hn::And(counts, size < broadcast(Survey::slight)), broadcast(1));
        sums += size;
        slights += slight;
        columns.at[0][v] += size;
        columns.at[1][v] = hn::MulAdd(size, size, columns.at[1][v]);
        columns.at[2][v] += slight;
      }
      store(sums, totals.row_sums + k * lanes);
      store(slights, totals.row_slights + k * lanes);
    }
    SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
      store(columns.at[0][v], totals.column_sums + v * lanes);
      store(columns.at[1][v], totals.column_squares + v * lanes);
      store(columns.at[2][v], totals.column_slights + v * lanes);
    }
  });
}

/// Several rows at once, since a short row is one chain of dependent steps.
template <int rows>
HWY_INLINE RowScaling scale_some_rows(const Left& a, int64_t row, const float* factors, Rows<float> target,
                                      RowTerms* terms) {
  const int64_t depth = a.segments * a.depth;
  Sums<rows, 1> totals;
  Sums<rows, 1> largest;
  totals.clear();
  largest.clear();
  for (int64_t segment = 0; segment < a.segments; ++segment) {
    const float* runs[rows];
    a.find_runs(row, segment, 0, runs);
    const auto step = [&](int64_t k, int64_t count) HWY_ATTR {
      const int64_t place = segment * a.depth + k;
      const Floats factor = load_first(factors + place, count);
      SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
        const Floats x = load_first(runs[r] + k, count) * factor;
        totals.at[r][0] = hn::MulAdd(x, x, totals.at[r][0]);
        largest.at[r][0] = hn::Max(largest.at[r][0], hn::Abs(x));
        store(x, target.data + r * target.stride + place);
      }
    };
    int64_t k = 0;
    for (; k + lanes <= a.depth; k += lanes) step(k, lanes);
    if (k < a.depth) step(k, a.depth - k);
  }

  RowScaling outcome = RowScaling::done;
  Floats scales[rows];
  SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
    const float squares = total_of(totals.at[r][0]);
    const float mean_square = squares / static_cast<float>(depth);
    const Floats peaks = largest.at[r][0];
    const bool is_usual = 0x1p-80F < mean_square && mean_square < 0x1p80F;
    if (!is_usual && !(squares == 0 && hn::AllTrue(FloatTag(), peaks == broadcast(0))))
      return RowScaling::failed;
    if (!hn::AllTrue(FloatTag(), peaks * peaks <= broadcast(0.999F * squares))) outcome = RowScaling::picks;
    const int octaves = is_usual ? octaves_of_root(mean_square) : 0;
    scales[r] = broadcast(two_to_the(-octaves));
    terms[r].unscale = is_usual ? two_to_the(octaves) : 0;
  }

  totals.clear();
  const auto step = [&](int64_t k, int64_t count) HWY_ATTR {
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
      float* place = target.data + r * target.stride + k;
      const Floats x = load_first(place, count) * scales[r];
      totals.at[r][0] = hn::NegMulAdd(x, hn::Reverse2(FloatTag(), x), totals.at[r][0]);
      store(x, place);
    }
  };
  int64_t k = 0;
  for (; k + lanes <= depth; k += lanes) step(k, lanes);
  if (k < depth) step(k, depth - k);
  const auto place_in_group = hn::Iota(IntTag(), 0) & hn::Set(IntTag(), crossed_steps - 1);
  const FloatMask leads = hn::RebindMask(FloatTag(), place_in_group == hn::Zero(IntTag()));
  SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
    terms[r].own = total_of(hn::IfThenElseZero(leads, totals.at[r][0]));
  }
  return outcome;
}

RowScaling scale_rows(const Left& shared_a, const float* factors, Rows<float> target, RowTerms* terms) {
  const Left a = shared_a;
  RowScaling worst = RowScaling::done;
  int64_t row = 0;
  for (; row + 4 <= a.rows; row += 4)
    worst = std::max(worst, scale_some_rows<4>(a, row, factors, target.from(row, 0), terms + row));
  for (; row < a.rows; ++row)
    worst = std::max(worst, scale_some_rows<1>(a, row, factors, target.from(row, 0), terms + row));
  return worst;
}

void scale_panel(const FactoredPanel& shared_panel, float* first_target, float* column_terms) {
  with_elements(shared_panel.matrix,
                [&]<int vectors>(const auto* b, std::integral_constant<int, vectors>) HWY_ATTR {
                  const FactoredPanel panel = shared_panel;
                  float* target = first_target;
                  Sums<1, vectors> factors;
                  Sums<1, vectors> totals;
                  factors.start({panel.column_factors}, lanes);
                  totals.clear();
                  const auto scale_group = [&](int64_t first, int64_t count) HWY_ATTR {
                    SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
                      Floats x[crossed_steps];
                      SUPPLE_UNROLLED for (int k = 0; k < crossed_steps; ++k) {
                        x[k] = k < count ? load(b + (k * vectors + v) * lanes) * factors.at[0][v] *
                                               broadcast(panel.row_factors[first + k])
                                         : broadcast(0);
                        store(x[k], target + (k * vectors + v) * lanes);
                      }
                      totals.at[0][v] = hn::NegMulAdd(x[0], x[1], totals.at[0][v]);
                    }
                    b += count * vectors * lanes;
                    target += crossed_steps * vectors * lanes;
                  };
                  int64_t k = 0;
                  for (; k + crossed_steps <= panel.depth; k += crossed_steps) scale_group(k, crossed_steps);
                  if (k < panel.depth) scale_group(k, panel.depth - k);
                  totals.finish({}, {}, {column_terms}, lanes);
                });
}

// The tile needs every register. Left to itself, GCC moves the sums about and spills some.

HWY_INLINE void add_product(Floats& sum, Floats a, Floats b) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
}

HWY_INLINE Floats plus(Floats a, Floats b) {
  asm volatile("vaddps %2, %1, %0" : "=v"(a.raw) : "v"(a.raw), "v"(b.raw));
  return a;
}

template <int rows, int vectors>
HWY_INLINE void add_four_steps(Sums<rows, vectors>& sums, const float* const (&a)[rows], int64_t k,
                               const float* b) {
  Sums<2, vectors> weights;
  const auto load_weights = [&](int row, int step) HWY_ATTR {
    SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
      weights.at[row][v] = load(b + (step * vectors + v) * lanes);
    }
  };
  load_weights(0, 0);
  load_weights(1, 1);
  SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
    const Floats first = broadcast(a[r][k]);
    const Floats second = broadcast(a[r][k + 1]);
    SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
      add_product(sums.at[r][v], plus(first, weights.at[1][v]), plus(second, weights.at[0][v]));
    }
  }
  SUPPLE_UNROLLED for (int step = 2; step < crossed_steps; ++step) {
    load_weights(0, step);
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
      const Floats x = broadcast(a[r][k + step]);
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) { add_product(sums.at[r][v], x, weights.at[0][v]); }
    }
  }
}

template <int rows, int vectors>
HWY_NOINLINE void multiply_tiles(const Strip& strip, const CrossedTerms& terms, Range range,
                                 Prefetcher& shared_prefetcher) {
  const int64_t last = strip.columns - (vectors - 1) * lanes;
  const int64_t depth = strip.a.depth;
  Prefetcher prefetcher = shared_prefetcher;
  for (int64_t row = range.begin; row < range.end; row += rows) {
    Sums<rows, vectors> sums;
    const float* a[rows];
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
      a[r] = strip.a.matrix.data + (row + r) * strip.a.matrix.stride + strip.a_offset;
      const Floats own = broadcast(terms.adds_row_terms ? terms.rows[row + r].own : 0);
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
        sums.at[r][v] = own + load(terms.column_terms + v * lanes);
      }
    }
    const float* b = strip.b.elements();
    for (int64_t k = 0; k < depth; k += crossed_steps, b += crossed_steps * vectors * lanes) {
      prefetcher.advance<vectors>();
      add_four_steps(sums, a, k, b);
    }
    const Rows<const float> start = strip.start.from(row, 0);
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
      const Floats unscale = broadcast(terms.rows[row + r].unscale);
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
        sums.at[r][v] = hn::MulAdd(sums.at[r][v] * unscale, load(terms.column_unscales + v * lanes),
                                   start ? sums.read(start.data + r * start.stride, v, last) : broadcast(0));
      }
    }
    sums.finish(strip.addend.from(row, 0), strip.ending, strip.c.from(row, 0), last);
  }
  shared_prefetcher = prefetcher;
}

void multiply(const Strip& strip, const CrossedTerms& terms) {
  with_vectors_for(strip.columns, [&]<int vectors>(std::integral_constant<int, vectors>) HWY_ATTR {
    // Beside the sums, the registers hold two rows of weights, two broadcasts and two crossed sums.
    constexpr int most_rows = vectors == 4 ? 5 : tile_rows;
    using Function = void (*)(const Strip&, const CrossedTerms&, Range, Prefetcher&);
    static constexpr Function of_height[tile_rows] = {
        multiply_tiles<1, vectors>, multiply_tiles<2, vectors>, multiply_tiles<3, vectors>,
        multiply_tiles<4, vectors>, multiply_tiles<5, vectors>, multiply_tiles<most_rows, vectors>};
    Prefetcher prefetcher = Prefetcher::over<vectors>(
        strip.upcoming_bytes > 0 ? strip.upcoming : strip.b.data, strip.upcoming_bytes, strip.a.rows,
        divide_up(strip.a.depth, crossed_steps));
    for_each_height<most_rows>(strip.a.rows, [&](int64_t height, Range rows) {
      of_height[height - 1](strip, terms, rows, prefetcher);
    });
  });
}

}  // namespace

const CrossedLoops* crossed_loops() {
  static constexpr CrossedLoops loops{survey, scale_rows, scale_panel, multiply};
  // Intel's adders share their ports with its multipliers.
  return __builtin_cpu_is("amd") ? &loops : nullptr;
}
#else
const CrossedLoops* crossed_loops() { return nullptr; }
#endif

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(crossed_loops);

const CrossedLoops* CrossedLoops::chosen() { return SUPPLE_DISPATCH(crossed_loops)(); }

}  // namespace supple::cpu
#endif
