#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "runtime/observer.hpp"

namespace supple::observe {

std::string trace_line(const runtime::KernelRun& kernel);

/// Writes a line for each step of a region, and for each kernel.
class Tracer final : public runtime::Observer {
 public:
  /// Only the latest lines are kept.
  static constexpr std::size_t max_lines = 100'000;

  bool needs_single_launches() const override { return false; }
  void region_starts(const runtime::RegionRun& run) override;
  void kernel_ends(const runtime::KernelRun& kernel) override;

  std::vector<std::string> lines() const;

 private:
  void add(std::string line);

  mutable std::mutex mutex_;
  std::deque<std::string> lines_;
  std::map<std::pair<int, const runtime::Region*>, std::vector<const std::byte*>> last_bases_;  // By stream.
};

}  // namespace supple::observe
