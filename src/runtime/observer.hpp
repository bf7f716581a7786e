#pragma once

#include "runtime/plan.hpp"

namespace supple::runtime {

/// A region about to run, with its bases in place.
struct RegionRun {
  const Program& program;
  const Region& region;
  const Plan& plan;
  std::span<std::byte* const> bases;
  int stream = 0;
  bool plan_is_new = false;
};

/// A subscriber to runs. While there is one, kernels are launched one by one and waited for.
/// Contexts call it from their own threads.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void region_starts(const RegionRun& run) = 0;
  /// `index` counts the plan's kernels. `failure` is null if the kernel succeeded.
  virtual void kernel_ends(const RegionRun& run, std::size_t index, double seconds, const char* failure) = 0;
};

}  // namespace supple::runtime
