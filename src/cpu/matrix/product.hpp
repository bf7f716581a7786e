#pragma once

// The middle layer of every product: the loops that keep one thread's operands in its caches.

#include <span>

#include "cpu/matrix/epilogue.hpp"
#include "cpu/matrix/panels.hpp"
#include "cpu/matrix/schedule.hpp"

namespace supple::cpu {

/// A deeper product takes several passes, so that a panel's part stays in the second-level cache.
inline constexpr int64_t depth_per_pass = 768;

/// Multiplies `a` by the panels in `range`, into the output's rows from `first_row` on. A 16-bit
/// output needs as many rows of scratch as `a` has, for each of these panels.
void multiply(const Tiles& tiles, const Left& a, std::span<const Panel> panels, const PanelRange& range,
              Output output, int64_t first_row);

/// Whether a right side that is not constant is better read where it lies than packed, for `rows` rows.
bool suits_in_place(const Tiles& tiles, const StridedMatrix& b, int64_t rows, int64_t columns, int64_t depth);

}  // namespace supple::cpu
