#pragma once

#include <bit>
#include <vector>

#include "machine/kernel.hpp"

namespace emulator {

class Block;

/// A set of lanes, one bit each.
using Lanes = uint32_t;
constexpr Lanes all_lanes = ~Lanes{0};

template <class F>
void for_each_lane(Lanes lanes, F f) {
  for (; lanes != 0; lanes &= lanes - 1) f(std::countr_zero(lanes));
}

inline Lanes nonzero(const Row& row) {
  Lanes lanes = 0;
  for (int lane = 0; lane < warp_size; ++lane) lanes |= Lanes{row[lane] != 0} << lane;
  return lanes;
}

/// A cp.async that has not landed.
struct PendingCopy {
  uint32_t group;
  uint32_t target;
  uint32_t size;
  std::array<std::byte, 16> data;
};

/// 32 threads. Each has its own place in the code; those that are earliest run together.
class Warp {
 public:
  Warp(Block& block, int index);

  /// Starts again, for the block's new position.
  void restart();
  /// Runs until no lane can, or the warp has had its turn. Returns the work done, 0 if no lane could run.
  int64_t run();

  Row& operator[](Slot slot) { return rows_[slot]; }
  std::byte* local(int lane) { return local_.data() + lane * local_stride_; }
  Lanes active() const { return active_; }
  Lanes live() const { return live_; }
  /// All ones in the active lanes.
  const Row& selection() const { return selection_; }

  void jump(Lanes lanes, uint32_t target);
  void exit();
  void yield();
  /// Whether all `members` that still live are here. If not, the instruction runs again when more arrive.
  bool gather(Lanes members);
  void wait_at(int barrier);
  void release(int barrier);
  /// The instruction that some lane is waiting at.
  const Instruction& blocked_at() const;

  Block& block;
  const int index;
  const Instruction* current = nullptr;
  Lanes synchronized = 0;  ///< Those that may rely on earlier kernels having finished.
  struct Copies {
    std::vector<PendingCopy> pending;
    uint32_t committed = 0;
  };
  std::array<Copies, warp_size> copies;
  std::array<float, 256> left_piece{};  ///< The 16 by 16 of the wgmma under way.

  struct Tally {
    uint32_t threads = 0;
    uint32_t votes = 0;
  } tally;  ///< Of the last barrier passed.

 private:
  bool choose();
  void activate(Lanes lanes);
  Lanes standing_at(Lanes lanes, uint32_t place) const;
  uint32_t earliest(Lanes lanes) const;

  const std::vector<Instruction>& code_;
  std::vector<Row> rows_;
  size_t local_stride_;
  std::vector<std::byte> local_;
  Row places_{};  ///< Of the lanes that are not active.
  Row selection_{};
  uint32_t place_ = 0;  ///< Of the active lanes.
  uint32_t stop_ = 0;   ///< Where they must let other lanes join or overtake them.
  int64_t turn_ = 0;
  Lanes live_ = 0;
  Lanes active_ = 0;
  Lanes gathering_ = 0;
  Lanes resting_ = 0;  ///< Used up the last turn, perhaps spinning on another lane.
  Lanes barred_ = 0;
  std::array<Lanes, 16> at_barrier_{};
};

}  // namespace emulator
