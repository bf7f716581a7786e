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
  };

  void kernel_ends(const runtime::KernelRun& kernel) override;

  ProfileTotals totals() const;
  std::vector<Event> events() const;

 private:
  runtime::KernelRun::Time origin_ = std::chrono::steady_clock::now();
  mutable std::mutex mutex_;
  std::map<std::string, Site> sites_;
  std::deque<Event> events_;
  int64_t peak_bytes_ = 0;
};

std::string to_table(const ProfileTotals& totals);
std::string to_chrome_trace(const std::vector<Profiler::Event>& events);

}  // namespace supple::observe
