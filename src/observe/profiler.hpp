#pragma once

#include <deque>
#include <map>
#include <mutex>

#include <supple/subscribers.hpp>

#include "runtime/observer.hpp"

namespace supple::observe {

/// Times each launch.
class Profiler final : public runtime::Observer {
 public:
  /// Only the latest events are kept, though all count in the totals.
  static constexpr std::size_t max_events = 100'000;

  /// The launches of one kernel for the same nodes.
  struct Site {
    std::string kernel;
    std::vector<std::string> nodes;
    Cost cost;
  };

  struct Event {
    const Site* site = nullptr;  ///< Its names are fixed, and live as long as the profiler.
    int stream = 0;
    double start = 0;  ///< In seconds since the profiler was made.
    double seconds = 0;
    double bytes = 0;
    double operations = 0;
    int64_t bytes_in_use = 0;
    int64_t live_bytes = 0;  ///< Of those, the ones with values that are still needed.
    int64_t step = 0;
  };

  void region_starts(const runtime::RegionRun& run) override;
  void kernel_ends(const runtime::KernelRun& kernel) override;

  ProfileTotals totals() const;
  std::vector<Event> events() const;
  /// Each with its cost so far.
  std::vector<std::pair<const Site*, Cost>> sites() const;

 private:
  struct Stream {
    int64_t step = -1;
    std::vector<int64_t> live_bytes;  ///< At each kernel of the region that it runs.
  };

  runtime::KernelRun::Time origin_ = std::chrono::steady_clock::now();
  mutable std::mutex mutex_;
  std::map<std::string, Site> sites_;
  std::deque<Event> events_;
  std::map<int, Stream> streams_;
  int64_t peak_bytes_ = 0;
  int64_t runs_ = 0;
};

std::string to_table(const ProfileTotals& totals);
std::string to_chrome_trace(const std::vector<Profiler::Event>& events);

}  // namespace supple::observe
