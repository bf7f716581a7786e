#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <thread>
#include <vector>

#include "base/memory.hpp"
#include "base/mutex.hpp"
#include "cuda/driver.hpp"
#include "runtime/device.hpp"

namespace supple::cuda {

/// Frees in stream order, with no call to the driver. Whatever a stream touches is let go by the thread that
/// queued the work, so it is enough to keep what a thread lets go until its streams have been waited for.
class Backlogs {
 public:
  /// From now on, this thread has work queued on `stream`.
  void open(runtime::Stream* stream);
  /// That work is done.
  void close(const runtime::Stream* stream);
  /// Waits for all that this thread has queued.
  void wait();
  /// Keeps `object` until all that this thread has queued is done.
  void keep(const std::shared_ptr<const void>& object);

 private:
  struct Backlog {
    runtime::Stream* stream;
    std::thread::id thread;
    std::vector<std::shared_ptr<const void>> kept;
  };

  Mutex mutex_;
  std::list<Backlog> open_;
};

/// Memory on a GPU, or pinned on the host. Freed blocks are kept for reuse, since the driver takes up to
/// milliseconds for each and stalls the GPU to free one. It must outlive its memory. Thread-safe.
class Pool {
 public:
  enum class Kind : std::uint8_t { device, pinned };

  Pool(Kind kind, CUcontext context, Backlogs& backlogs)
      : kind_(kind), context_(context), backlogs_(backlogs) {}

  /// Throws `RunError` rather than have more than `limit` bytes in use.
  Memory allocate(std::int64_t bytes, std::int64_t limit = INT64_MAX);

  std::int64_t bytes_in_use() const { return bytes_in_use_; }

  /// Once it is let go, this memory is not reused until the default stream has done what it had queued by
  /// then.
  Memory lend(Memory memory);

  /// Returns the blocks that have been spare for longest to the driver, down to a modest total.
  void trim() { trim(max_spare_bytes); }

 private:
  static constexpr std::int64_t max_spare_bytes = std::int64_t{256} << 20;
  static constexpr std::size_t max_spare_blocks = 256;

  struct Block {
    std::byte* start = nullptr;
    std::int64_t bytes = 0;
  };

  Block take_spare(std::int64_t bytes);
  CUresult obtain(Block& block) const;
  void collect_loans();
  void trim(std::int64_t kept_bytes);

  Kind kind_;
  CUcontext context_;
  Backlogs& backlogs_;
  std::atomic<std::int64_t> bytes_in_use_{0};

  Mutex mutex_;
  std::deque<Block> spares_;  // The most recently freed last.
  std::int64_t spare_bytes_ = 0;
  std::deque<std::pair<EventHandle, Memory>> returned_loans_;
};

}  // namespace supple::cuda
