#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cpu/matrix/crossed_loops.hpp"
#include "cpu/matrix/panels.hpp"

namespace supple::cpu {

/// Powers of two that bring each row and each column of a right side to a size near 1, for a crossed product.
/// Rounding errors are then in proportion to what each feature adds to the result, whatever its units.
struct Balance {
  struct Factors {
    std::vector<float> scales;
    std::vector<float> unscales;  ///< Both are 0 for a row or a column of zeros.
  };

  /// Nothing unless the weights are finite and dense. Where many are next to zero, some results take nothing
  /// from an input, and must not get its rounding errors either.
  static std::optional<Balance> of(std::span<const Panel> panels, int64_t depth);

  int64_t depth() const { return std::ssize(rows.scales); }

  /// `part` starts with the first of those rows of panel number `index`.
  FactoredPanel factored(const StridedMatrix& part, int64_t index, Range depth) const {
    return {part, depth.size(), &rows.scales[depth.begin], &columns.scales[index * max_panel_columns]};
  }

  const float* unscales_of(int64_t index) const { return &columns.unscales[index * max_panel_columns]; }

  Factors rows;
  Factors columns;  ///< `max_panel_columns` for each panel.
};

}  // namespace supple::cpu
