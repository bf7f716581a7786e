#pragma once

#include <vector>

#include "cuda/gpu.hpp"
#include "cuda/kernels/control.hpp"

namespace supple::cuda {

/// Gathers a stream's small writes in pinned memory, so that one launch delivers them all: a run's inputs,
/// the table of bases and a new shape's arguments.
class Uploads {
 public:
  static constexpr int64_t largest = 128 << 10;

  explicit Uploads(Gpu& gpu);

  /// If not, the stream must be waited for and `reset` called.
  bool has_room(int64_t bytes) const {
    return used_ + bytes + int64_t{sizeof(Parcel)} * 2 * max_parcels <= capacity;
  }
  /// Whether the write cannot join those that are waiting, which must be sent first.
  bool must_precede(const std::byte* target, int64_t bytes) const;
  void add(std::byte* target, const void* host, int64_t bytes);

  /// Queues the writes that are waiting, and returns whether there were any.
  bool send(CUstream stream);

  /// Pinned memory for a small read, good until the next `reset`.
  std::byte* take(int64_t bytes);
  /// Everything has arrived.
  void reset() { used_ = 0; }

 private:
  static constexpr int64_t capacity = 2 * largest;
  static constexpr int64_t max_parcels = 256;

  Gpu& gpu_;
  Memory pinned_;
  int64_t used_ = 0;
  std::vector<Parcel> waiting_;
};

}  // namespace supple::cuda
