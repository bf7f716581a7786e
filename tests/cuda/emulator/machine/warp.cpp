#include "machine/warp.hpp"

#include <algorithm>
#include <utility>

#include "machine/launch.hpp"

namespace emulator {
namespace {

constexpr int64_t turn_length = 1 << 16;  // In instructions, counted at backward branches.

}  // namespace

Warp::Warp(Block& block, int index)
    : block(block),
      index(index),
      code_(block.launch.kernel.code),
      rows_(block.launch.kernel.row_count),
      local_stride_(round_up(block.launch.kernel.local_bytes, 16)),
      local_(warp_size * local_stride_) {
  const Configuration& shape = block.launch.configuration;
  for (int lane = 0; lane < warp_size; ++lane) {
    const Extent thread = position_in(shape.block, index * warp_size + lane);
    for (int axis = 0; axis < 3; ++axis) rows_[special::tid + axis][lane] = thread[axis];
    rows_[special::laneid][lane] = lane;
  }
  for (int axis = 0; axis < 3; ++axis) {
    rows_[special::ntid + axis].fill(shape.block[axis]);
    rows_[special::nctaid + axis].fill(shape.grid[axis]);
  }
  rows_[special::warpid].fill(index);
  rows_[special::dynamic_shared_size].fill(shape.shared_bytes);
  Slot slot = special::count;
  for (const uint32_t value : block.launch.kernel.constants) rows_[slot++].fill(value);
}

void Warp::restart() {
  for (int axis = 0; axis < 3; ++axis) rows_[special::ctaid + axis].fill(block.position[axis]);
  const uint64_t threads = volume(block.launch.configuration.block) - index * warp_size;
  live_ = threads >= warp_size ? all_lanes : (Lanes{1} << threads) - 1;
  synchronized = block.launch.overlaps() ? 0 : all_lanes;
  places_.fill(0);
  std::ranges::fill(local_, std::byte{poison});
  for (Copies& lane : copies) lane.pending.clear();
}

int64_t Warp::run() {
  int64_t work = 0;
  turn_ = turn_length;
  while (turn_ > 0 && choose()) {
    const Instruction* code = code_.data();
    for (; place_ < stop_; ++work) {
      current = code + place_++;
      current->run(*current, *this);
    }
    for (int lane = 0; lane < warp_size; ++lane) places_[lane] = selection_[lane] ? place_ : places_[lane];
  }
  resting_ = turn_ > 0 ? 0 : active_;
  return work;
}

bool Warp::choose() {
  Lanes ready = live_ & ~barred_ & ~gathering_;
  if (ready == 0) return false;
  if (ready & ~resting_) {
    ready &= ~resting_;
  } else {
    resting_ = 0;
  }
  place_ = earliest(ready);
  activate(standing_at(ready, place_));
  stop_ = earliest(ready & ~active_);
  return true;
}

void Warp::activate(Lanes lanes) {
  active_ = lanes;
  for (int lane = 0; lane < warp_size; ++lane) selection_[lane] = -(lanes >> lane & 1);
}

Lanes Warp::standing_at(Lanes lanes, uint32_t place) const {
  Lanes here = 0;
  for (int lane = 0; lane < warp_size; ++lane) here |= Lanes{places_[lane] == place} << lane;
  return here & lanes;
}

uint32_t Warp::earliest(Lanes lanes) const {
  uint32_t place = UINT32_MAX;
  for (int lane = 0; lane < warp_size; ++lane)
    place = std::min(place, places_[lane] | ((lanes >> lane & 1) - 1));
  return place;
}

void Warp::jump(Lanes lanes, uint32_t target) {
  if (lanes == 0) return;
  if (target < place_) {
    turn_ -= place_ - target;
    if (turn_ <= 0) stop_ = 0;
  }
  if (lanes == active_) {
    place_ = target;
    return;
  }
  for_each_lane(lanes, [&](int lane) { places_[lane] = target; });
  activate(active_ & ~lanes);
  stop_ = 0;
}

void Warp::exit() {
  live_ &= ~active_;
  gathering_ = 0;  // They may have waited for just these lanes.
  stop_ = 0;
  block.retire(std::popcount(active_));
}

void Warp::yield() {
  turn_ = 0;
  stop_ = 0;
}

bool Warp::gather(Lanes members) {
  if (gathering_ != 0) {
    activate(active_ | standing_at(gathering_, place_ - 1));
    gathering_ &= ~active_;
  }
  if ((members & live_ & ~active_) == 0) return true;
  gathering_ |= active_;
  --place_;
  stop_ = 0;
  return false;
}

void Warp::wait_at(int barrier) {
  at_barrier_[barrier] |= active_;
  barred_ |= active_;
  stop_ = 0;
}

void Warp::release(int barrier) { barred_ &= ~std::exchange(at_barrier_[barrier], 0); }

const Instruction& Warp::blocked_at() const {
  return gathering_ ? code_[earliest(gathering_)] : code_[earliest(barred_) - 1];
}

}  // namespace emulator
