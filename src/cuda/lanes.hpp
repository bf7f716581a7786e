#pragma once

#include <span>
#include <vector>

#include "runtime/program.hpp"

namespace supple::cuda {

/// One launch, as far as its order among the others matters.
struct Claimant {
  std::span<const runtime::Use> uses;
  bool uses_scratch = false;
  bool touches_status = false;
  bool is_ordered = false;  ///< Whether it follows the one before it, and the others of its kind.
};

/// Whether one of two launches writes what the other touches.
bool conflict(std::span<const runtime::Use> a, std::span<const runtime::Use> b);

/// Launches spread over a few parallel streams.
struct Lanes {
  int count = 0;
  /// For each launch, the earlier ones that it must wait for; none follows from the others.
  std::vector<std::vector<int>> predecessors;
  /// Those that no other waits for.
  std::vector<int> ends;
};

/// The result holds for every shape, since it rests on which buffers share memory, which is decided at load.
Lanes assign_lanes(std::span<const Claimant> launches);

}  // namespace supple::cuda
