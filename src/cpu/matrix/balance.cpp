#include "cpu/matrix/balance.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace supple::cpu {
namespace {

/// See `Survey`.
struct Totals {
  std::vector<float> row_sums;
  std::vector<float> row_slights;
  std::vector<float> column_sums;
  std::vector<float> column_squares;
  std::vector<float> column_slights;
};

Totals survey(const Balance& balance, std::span<const Panel> panels) {
  const int64_t depth = balance.depth();
  const int64_t lanes = Tiles::chosen().lanes;
  const std::vector<float> of_rows(depth * lanes);
  const std::vector<float> of_columns(balance.columns.scales.size());
  Totals totals{of_rows, of_rows, of_columns, of_columns, of_columns};
  for (int64_t index = 0; index < std::ssize(panels); ++index) {
    const int64_t first = index * max_panel_columns;
    CrossedLoops::chosen()->survey(
        balance.factored(panels[index].matrix, index, {0, depth}),
        {totals.row_sums.data(), totals.row_slights.data(), &totals.column_sums[first],
         &totals.column_squares[first], &totals.column_slights[first]});
  }
  for (std::vector<float>* vectors : {&totals.row_sums, &totals.row_slights}) {
    for (int64_t row = 0; row < depth; ++row) {
      const auto first = vectors->begin() + row * lanes;
      (*vectors)[row] = std::accumulate(first, first + lanes, 0.0F);
    }
    vectors->resize(depth);
  }
  return totals;
}

/// Divides each scale by about `root(total / count)`. Returns false if that is out of range.
bool shrink(std::vector<float>& scales, const std::vector<float>& totals, int64_t count, int root) {
  for (std::size_t i = 0; i < scales.size(); ++i) {
    if (!std::isfinite(totals[i])) return false;
    const double octaves = std::log2(static_cast<double>(totals[i]) / static_cast<double>(count)) / root;
    scales[i] = totals[i] == 0 ? 0 : std::ldexp(scales[i], -static_cast<int>(std::lround(octaves)));
    if (totals[i] != 0 && !(0x1p-20F <= scales[i] && scales[i] <= 0x1p120F)) return false;
  }
  return true;
}

int64_t count_live(const std::vector<float>& scales) {
  return std::ssize(scales) - std::ranges::count(scales, 0);
}

bool has_few(const std::vector<float>& slights, int64_t of) {
  return 16 * static_cast<int64_t>(std::ranges::max(slights)) <= of;
}

void invert(Balance::Factors& factors) {
  for (const float scale : factors.scales) factors.unscales.push_back(scale == 0 ? 0 : 1 / scale);
}

}  // namespace

std::optional<Balance> Balance::of(std::span<const Panel> panels, int64_t depth) {
  Balance balance{{std::vector<float>(depth, 1)}, {std::vector<float>(panels.size() * max_panel_columns, 1)}};
  std::vector<float>& rows = balance.rows.scales;
  std::vector<float>& columns = balance.columns.scales;
  const auto totals = [&] { return survey(balance, panels); };
  // Squares come last, when none can overflow or vanish.
  if (!shrink(columns, totals().column_sums, depth, 1) ||
      !shrink(rows, totals().row_sums, count_live(columns), 1) ||
      !shrink(columns, totals().column_squares, count_live(rows), 2)) {
    return std::nullopt;
  }
  const Totals last = totals();
  if (!has_few(last.row_slights, count_live(columns)) || !has_few(last.column_slights, count_live(rows)))
    return std::nullopt;

  // After a Relu, the terms `a0 * a1` would all be positive, and their sum would dwarf the result.
  for (int64_t row = 0; row < depth; row += crossed_steps) {
    if (__builtin_parityll(row) != 0) rows[row] = -rows[row];
  }
  invert(balance.rows);
  invert(balance.columns);
  return balance;
}

}  // namespace supple::cpu
