#pragma once

#include <deque>
#include <list>
#include <map>
#include <optional>

#include "machine/memory.hpp"
#include "machine/pipelines.hpp"
#include "machine/races.hpp"
#include "machine/warp.hpp"

namespace emulator {

using Extent = std::array<uint32_t, 3>;

inline uint64_t volume(const Extent& extent) { return uint64_t{extent[0]} * extent[1] * extent[2]; }

inline Extent position_in(const Extent& extent, uint64_t index) {
  return {static_cast<uint32_t>(index % extent[0]), static_cast<uint32_t>(index / extent[0] % extent[1]),
          static_cast<uint32_t>(index / extent[0] / extent[1])};
}

struct Configuration {
  Extent grid;
  Extent block;
  uint32_t shared_bytes;
  std::vector<std::byte> parameters;
};

/// The values of a running graph's conditional handles.
using Conditions = std::map<uint64_t, uint32_t>;

/// Launches, by their serial numbers.
struct Launches {
  uint32_t first = 0;
  uint32_t end = 0;
};

/// What a launch runs in.
struct Surroundings {
  Memory& memory;
  Conditions* conditions;  ///< Null outside a graph.
  int resident_blocks;
  uint32_t serial;                  ///< Launches are numbered from 1 as they start.
  uint32_t overlaps_from;           ///< Launches from this one on may still be running; `serial` if none is.
  std::vector<Launches> unordered;  ///< Those that have run already, but that no edge puts before this one.
};

class Launch;

class Block {
 public:
  explicit Block(Launch& launch);

  void restart(uint64_t index);
  /// Runs until the block ends or has had its turn, and takes the work done from `budget`.
  void run(int64_t& budget);
  bool finished() const { return live_threads_ == 0; }

  /// `expected` is 0 for a barrier of the whole block.
  void arrive(int barrier, uint32_t expected, Warp::Tally tally);
  void retire(int threads);

  /// Where a shared address lies in `shared`. Fails if any of the bytes is outside.
  uint32_t shared_offset(uint32_t address, uint32_t bytes) const {
    if (uint64_t{address - dynamic_shared_start} + bytes <= dynamic_bytes_) {
      return address - dynamic_shared_start + static_bytes_;
    }
    if (uint64_t{address - static_shared_start} + bytes > static_bytes_) outside_shared(address, bytes);
    return address - static_shared_start;
  }

  Launch& launch;
  uint64_t number = 0;
  uint32_t phase = 0;  ///< Counts the barriers passed.
  Extent position{};
  std::vector<std::byte> shared;
  RaceCheck races;
  Pipelines pipelines{shared};

 private:
  struct Barrier {
    Warp::Tally tally;
    uint32_t expected = 0;
  };

  void release_if_complete(int barrier);
  [[noreturn]] void outside_shared(uint32_t address, uint32_t bytes) const;
  [[noreturn]] void blame(const Warp& warp, const Instruction& instruction, const Fault& fault) const;

  uint32_t static_bytes_;
  uint32_t dynamic_bytes_;
  std::deque<Warp> warps_;
  std::array<Barrier, 16> barriers_{};
  uint32_t live_threads_ = 0;
};

/// A kernel on its way through its grid. Blocks start in order. The next starts early, if there is room,
/// when one takes long, since that one may be waiting for it.
class Launch {
 public:
  Launch(const Kernel& kernel, const Configuration& configuration, const Surroundings& surroundings)
      : kernel(kernel), configuration(configuration), surroundings(surroundings) {}

  /// Does about `budget` instructions' work, and takes it from there. Returns whether the kernel has ended.
  bool advance(int64_t& budget);

  bool overlaps() const { return surroundings.overlaps_from != surroundings.serial; }
  /// The `overlaps_from` of a kernel that depends on this one programmatically.
  uint32_t dependents_overlap_from() const {
    return lets_dependents_start_early ? surroundings.overlaps_from : surroundings.serial;
  }

  const Kernel& kernel;
  const Configuration& configuration;
  const Surroundings surroundings;
  /// Some thread let dependents start, or ended, before it had waited for earlier kernels itself.
  bool lets_dependents_start_early = false;
  /// Some thread has passed a fence, so blocks may now have handed data to each other.
  bool has_fenced = false;

 private:
  std::list<Block> resident_;
  uint64_t started_ = 0;
};

}  // namespace emulator
