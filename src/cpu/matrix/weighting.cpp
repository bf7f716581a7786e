#include "cpu/matrix/weighting.hpp"

#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matrix/weighting.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matrix/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

/// Several rows at once, since a short row is one chain of dependent steps.
template <int rows>
HWY_INLINE void exponentiate_rows(Rows<float> scores, int64_t columns, float* sums) {
  const int64_t last = (columns - 1) & -lanes;
  const FloatMask exists = first_lanes(columns - last);
  const Floats lowest = broadcast(-std::numeric_limits<float>::infinity());
  Floats tails[rows];
  Floats largest[rows];
  Floats totals[rows];
  SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
    largest[r] = tails[r] = hn::IfThenElse(exists, load(scores.data + r * scores.stride + last), lowest);
  }
  // Whether a NaN becomes the largest does not matter: it reaches the sum either way.
  for (int64_t column = 0; column < last; column += lanes) {
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
      largest[r] = hn::Max(largest[r], load(scores.data + r * scores.stride + column));
    }
  }
  SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
    largest[r] = hn::MaxOfLanes(FloatTag(), largest[r]);
    totals[r] = exp_nonpositive(tails[r] - largest[r]);
    store(totals[r], scores.data + r * scores.stride + last);
  }
  for (int64_t column = 0; column < last; column += lanes) {
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
      float* place = scores.data + r * scores.stride + column;
      const Floats weights = exp_nonpositive(load(place) - largest[r]);
      store(weights, place);
      totals[r] += weights;
    }
  }
  SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) sums[r] = hn::GetLane(hn::SumOfLanes(FloatTag(), totals[r]));
}

void exponentiate(Rows<float> scores, int64_t rows, int64_t columns, bool zero_nan, float* factors) {
  if (columns == 0) {
    std::fill_n(factors, rows, 1.0F);
    return;
  }
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) exponentiate_rows<4>(scores.from(row, 0), columns, factors + row);
  for (; row < rows; ++row) exponentiate_rows<1>(scores.from(row, 0), columns, factors + row);
  for (row = 0; row < rows; ++row) {
    if (zero_nan && std::isnan(factors[row])) {
      std::fill_n(scores.from(row, 0).data, columns, 0.0F);
      factors[row] = 1;
    }
    factors[row] = 1 / factors[row];
  }
}

void scale_rows(Rows<float> values, int64_t rows, int64_t columns, const float* factors) {
  for (int64_t row = 0; row < rows; ++row, values.data += values.stride) {
    const Floats factor = broadcast(factors[row]);
    float* place = values.data;
    int64_t left = columns;
    for (; left >= lanes; left -= lanes, place += lanes) store(load(place) * factor, place);
    if (left > 0) store_first(load_first(place, left) * factor, place, left);
  }
}

Range find_unmasked(Rows<const float> mask, int64_t rows, int64_t columns) {
  const int64_t vectors = divide_up(columns, lanes);
  const Floats hidden = broadcast(-1e30F);
  const auto at = [&](int64_t row, int64_t vector) HWY_ATTR {
    const int64_t column = vector * lanes;
    return load_first(mask.data + row * mask.stride + column, std::min(lanes, columns - column), hidden);
  };
  const auto hides_all = [&](int64_t vector) HWY_ATTR {
    int64_t row = rows;  // A causal mask shows the most to the last.
    while (row > 0 && hn::AllTrue(FloatTag(), at(row - 1, vector) <= hidden)) --row;
    return row == 0;
  };
  Range kept{0, vectors};
  while (kept.size() > 0 && hides_all(kept.end - 1)) --kept.end;
  while (kept.size() > 0 && hides_all(kept.begin)) ++kept.begin;
  // A row that sees nothing shares its weight among the hidden keys.
  for (int64_t row = 0; row < rows && kept.size() < vectors; ++row) {
    int64_t vector = kept.begin;
    while (vector < kept.end && hn::AllFalse(FloatTag(), at(row, vector) > broadcast(-1e20F))) ++vector;
    if (vector == kept.end) return {0, columns};
  }
  return {kept.begin * lanes, std::min(kept.end * lanes, columns)};
}

bool all_finite(const float* values, int64_t count) {
  FloatMask finite = first_lanes(lanes);
  for (int64_t i = 0; i < count; i += lanes) finite = hn::And(finite, hn::IsFinite(load(values + i)));
  return hn::AllTrue(FloatTag(), finite);
}

}  // namespace

const Weighting& weighting() {
  static constexpr Weighting table{exponentiate, scale_rows, find_unmasked, all_finite};
  return table;
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(weighting);

const Weighting& Weighting::chosen() { return SUPPLE_DISPATCH(weighting)(); }

}  // namespace supple::cpu
#endif
