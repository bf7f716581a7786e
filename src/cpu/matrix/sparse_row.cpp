#include "cpu/matrix/sparse_row.hpp"

#include <algorithm>

namespace supple::cpu {

math::Address SparseRow::plan(std::span<const Panel> panels, int64_t rows, int64_t depth,
                              runtime::Binder& binder) {
  constexpr int64_t fewest_weights = 1 << 14;
  if (rows != 1 || depth > INT32_MAX || depth * std::ssize(panels) * max_panel_columns < fewest_weights)
    return {};
  const auto has_rows = [](const Panel& panel) {
    return panel.matrix.row_stride > 1 && panel.matrix.type != bfloat16_pairs;
  };
  if (!std::ranges::all_of(panels, has_rows)) return {};
  return binder.scratch((depth + max_panel_columns) * int64_t{sizeof(std::int32_t)});
}

std::optional<Left::Steps> SparseRow::steps_of(const float* row, int64_t depth, std::span<const Panel> panels,
                                               const Tiles& tiles, std::int32_t* scratch) const {
  // With fewer gaps, reading straight through is as fast.
  const int64_t count = tiles.list_nonzeros(row, depth, scratch);
  if (2 * count > depth) return std::nullopt;
  std::call_once(checked_, [&] {
    // A row of zeros gives zeros, unless a weight is not finite.
    std::atomic<bool> doubt = false;
    auto* zeros = reinterpret_cast<float*>(scratch);
    std::fill_n(zeros, depth, 0.0F);
    for (const Panel& panel : panels) {
      tiles.multiply({.a = {1, depth, {zeros, 0}},
                      .b = panel.matrix,
                      .columns = panel.columns,
                      .ending = {.doubt = &doubt},
                      .c = {zeros + depth, 0}});
    }
    is_finite_ = !doubt;
    tiles.list_nonzeros(row, depth, scratch);
  });
  return is_finite_ ? std::optional(Left::Steps{scratch, scratch + count}) : std::nullopt;
}

}  // namespace supple::cpu
