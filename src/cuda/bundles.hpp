#pragma once

// A launch takes a microsecond, however little it does. So a stretch of small kernels is also compiled as one
// function, with a block for each strand of them, and shapes that leave them small launch that instead.
//
// A kernel takes part by naming its `body`: a function of the headers that kernels/bundle.cuh includes, with
// the usual number of threads, whose blocks loop over all of its work.

#include "cuda/work.hpp"
#include "runtime/plan.hpp"

namespace supple::cuda {

/// Gives the region's kernels their memberships.
void form_bundles(runtime::Region& region, Device& device);

struct Bundle {
  int count = 0;  ///< Of kernels. With fewer than two, there is no bundle.
  Grid grid;
  std::vector<int> strands;  ///< The `Membership::strand` of each row of blocks.
};

/// The kernels of a plan from `first` on that are better launched as one.
Bundle bundle_at(const runtime::Plan& plan, int first);

}  // namespace supple::cuda
