#pragma once

#include <map>
#include <mutex>

#include "runtime/observer.hpp"

namespace supple::observe {

/// Adds up the time of each launch.
class Profiler final : public runtime::Observer {
 public:
  void region_starts(const runtime::RegionRun& /*run*/) override {}
  void kernel_ends(const runtime::RegionRun& run, std::size_t index, double seconds,
                   const char* failure) override;

  /// The kinds of kernel and then the launches, the costliest first.
  std::string table() const;

 private:
  struct Total {
    std::string name;
    int64_t calls = 0;
    double seconds = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::string_view, Total> kernels_;
  std::map<const runtime::Launch*, Total> launches_;
};

}  // namespace supple::observe
