#pragma once

#include <span>
#include <vector>

#include "ir/dim.hpp"

namespace supple::lower {

/// A buffer that is in use from launch `first` to launch `last` of its region.
struct Lifetime {
  ir::Dim bytes;
  int first = 0;
  int last = 0;
};

/// Gives each buffer a cell of the workspace, such that no two in one cell are in use at once. A cell is as
/// large as its largest buffer, so this choice holds for every shape. `lifetimes` is sorted by `first`.
std::vector<int> assign_cells(std::span<const Lifetime> lifetimes);

}  // namespace supple::lower
