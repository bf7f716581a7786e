#pragma once

#include <deque>
#include <thread>

#include "driver/work.hpp"

namespace emulator {

class Stream;

/// A point in a stream: after so many pieces of work. One with no stream has always been passed.
struct Marker {
  std::shared_ptr<Stream> stream;
  uint64_t count = 0;

  /// Runs what lies before it, and nothing else, as far as `budget` goes. Returns whether it is passed.
  bool approach(int64_t& budget) const;
};

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  struct Capture {
    std::shared_ptr<Graph> graph;
    CUstreamCaptureMode mode;
    std::thread::id thread;
    bool invalidated = false;
  };

  explicit Stream(unsigned flags) : flags(flags) {}

  /// Queues work, or captures it. A `programmatic` kernel may overlap a kernel just before it.
  void push(Work work, std::vector<Marker> after = {}, bool programmatic = false);
  Marker end() { return {shared_from_this(), done_ + queue_.size()}; }
  bool idle() const { return queue_.empty(); }
  void drop_work();
  /// Fails, and spoils the capture, if there is one.
  void forbid_capture(const char* what);

  const unsigned flags;
  std::optional<Capture> capture;

 private:
  friend Marker;

  struct Entry {
    Work work;
    std::vector<Marker> after;
    bool programmatic;
  };

  bool advance(int64_t& budget);

  std::deque<Entry> queue_;
  std::optional<Execution> running_;
  std::optional<uint32_t> overlap_;
  uint64_t done_ = 0;
};

struct Event {
  unsigned flags;
  Marker marker;
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
};

}  // namespace emulator
