#pragma once

#include <chrono>

#include "runtime/frame.hpp"

namespace supple::runtime {

/// A region that is running, with its bases in place.
struct RegionRun {
  RegionRun(const Frame& frame, const Region& region, const Plan& plan, Stream& stream, bool plan_is_new);

  int stream_id() const;

  const Frame& frame;
  const Region& region;
  const Plan& plan;
  Stream& stream;
  bool plan_is_new;
  Stream::Manner manner;
  std::vector<int64_t> details;  ///< The registers of the region's.
};

/// One of its kernels, which has just ended.
struct KernelRun {
  using Time = std::chrono::steady_clock::time_point;

  const Launch& launch() const { return *run.plan.launches[index]; }
  std::string describe() const { return launch().kernel->describe(run.plan.kernels[index].args, run.stream); }
  /// A dense copy on the host.
  Tensor read(const Use& use) const;

  const RegionRun& run;
  std::size_t index = 0;  ///< Among the plan's kernels.
  Time start;
  Time end;
  const char* failure = nullptr;
};

/// A subscriber to runs. While there is one, each region is waited for, and the host takes every branch.
/// Contexts call it from their own threads.
class Observer {
 public:
  virtual ~Observer() = default;
  /// If not, a device may replay a whole region, and only then is the observer told of its kernels.
  virtual bool needs_single_launches() const { return true; }
  virtual void region_starts(const RegionRun& /*run*/) {}
  virtual void kernel_ends(const KernelRun& kernel) = 0;
};

}  // namespace supple::runtime
