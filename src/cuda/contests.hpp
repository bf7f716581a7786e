#pragma once

// NVIDIA's libraries take milliseconds to plan for a new shape, so no caller waits for them. For a shape that
// keeps returning, they are planned and timed against our own kernels in the background, and adopted where
// they win.

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <thread>

#include "cuda/driver.hpp"
#include "runtime/course.hpp"

namespace supple::cuda {

class Device;

/// A library's way to do all the work of one launch, for one shape.
class Rival {
 public:
  static constexpr int64_t scratch_bytes = 32 << 20;

  virtual ~Rival() = default;

  /// Queues the work, which may be captured. Any thread may call it, with the GPU's context current.
  /// `scratch` is aligned to 256 bytes; the workspace's tensors are to 64.
  virtual void launch(CUstream stream, std::byte* workspace, std::byte* scratch) const = 0;
};

struct Challenge {
  /// Launches with one key do the same work on other addresses, and are timed once for all.
  std::string key;
  /// Called in the background, when the plan may be gone but the program is not. Gives null, or throws an
  /// `Error`, if the library cannot do it.
  std::function<std::shared_ptr<const Rival>()> make;
};

/// For each of a plan's kernels, the rival that beat it or null.
using Winners = std::vector<std::shared_ptr<const Rival>>;

class Contests {
 public:
  explicit Contests(Device& device) : device_(device) {}
  ~Contests() { stop(); }

  /// Starts a plan's contests. The future is not valid if there are none.
  std::future<Winners> enter(const runtime::Leg& leg);

  /// Waits for the contest under way, and drops the others.
  void stop();

 private:
  struct Entry;
  struct Ring;

  void work();
  Winners hold(const std::vector<Entry>& entries, std::size_t kernels, int64_t workspace_bytes);

  Device& device_;
  std::map<std::string, bool> verdicts_;  // Only the background thread touches these.

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::packaged_task<Winners()>> waiting_;
  std::atomic<bool> is_stopping_{false};
  std::thread thread_;
};

}  // namespace supple::cuda
