#pragma once

// The middle layer of every product: the loops that keep one thread's operands in its caches.

#include <span>

#include "cpu/matrix/epilogue.hpp"
#include "cpu/matrix/panels.hpp"

namespace supple::cpu {

/// A deeper product takes several passes, so that a panel's part stays in the second-level cache.
inline constexpr int64_t depth_per_pass = 768;

/// Multiplies `a` by the panels in `range`, into the output's rows from `first_row` on. The panel after the
/// range, or else the first, is taken to be the next that this thread needs.
void multiply(const Tiles& tiles, const Left& a, std::span<const Panel> panels, Range range,
              const Output& output, int64_t first_row);

/// With so few rows, packing a right side that changes would take longer than it saves. The first is for one
/// whose depth is adjacent in memory, the second for one whose columns are.
inline constexpr int64_t most_rows_for_dot_products = 2;
inline constexpr int64_t most_rows_in_place = 2 * tile_rows;

/// Like `multiply`, for a plain matrix `a` and a right side that has each of its columns as a row of `b`.
void multiply_by_transpose(const Tiles& tiles, const Left& a, Rows<const float> b, Range columns,
                           const Output& output, int64_t first_row);

}  // namespace supple::cpu
