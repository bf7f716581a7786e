#pragma once

// What the executor offers a device that queues its work: whole plans, and the branches and loops between
// them that depend only on values which that device holds. All memory is claimed beforehand.

#include <supple/error.hpp>

#include "runtime/frame.hpp"

namespace supple::runtime {

/// A region with its plan.
struct Leg {
  Frame* frame = nullptr;
  const Region* region = nullptr;
  Plan* plan = nullptr;
};

/// One integer or boolean in a slot; none if the slot is `no_base`.
struct Selector {
  SlotId slot = no_base;
  DataType type{};
};

struct Fork;
using Stretch = std::vector<std::variant<Leg, Fork>>;

/// Takes the way with the selector's number, or else the last.
struct Fork {
  Selector choice;
  std::vector<Stretch> ways;
};

/// What a loop's counter slot holds while the device runs it.
struct Progress {
  int64_t trip = 0;
  int64_t end = 0;
  int64_t continues = 1;
};

struct Course {
  Frame* frame = nullptr;
  Stretch body;
  /// If there is one, the body runs once, and then again until `Progress` reaches its end or `continues` is
  /// 0. After each trip the device stacks the elements, and swaps the states' bases.
  const Repeat* loop = nullptr;
  Selector continues;
};

/// What a device throws for a kernel that failed after its launch had returned.
class KernelFailure : public RunError {
 public:
  KernelFailure(const Launch& failed, const std::string& cause)
      : RunError(failed.origins + ": " + cause), launch(&failed) {}

  const char* cause() const { return what() + launch->origins.size() + 2; }

  const Launch* launch;
};

}  // namespace supple::runtime
