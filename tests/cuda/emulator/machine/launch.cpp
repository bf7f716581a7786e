#include "machine/launch.hpp"

#include <algorithm>

#include "fault.hpp"

namespace emulator {

Block::Block(Launch& launch)
    : launch(launch),
      shared(launch.kernel.static_shared_bytes + launch.configuration.shared_bytes),
      races(shared.size()),
      static_bytes_(launch.kernel.static_shared_bytes),
      dynamic_bytes_(launch.configuration.shared_bytes) {
  for (uint64_t first = 0; first < volume(launch.configuration.block); first += warp_size) {
    warps_.emplace_back(*this, first / warp_size);
  }
}

void Block::restart(uint64_t index) {
  number = index;
  position = position_in(launch.configuration.grid, index);
  live_threads_ = volume(launch.configuration.block);
  barriers_ = {};
  pipelines.restart();
  std::ranges::fill(shared, std::byte{poison});
  races.barrier();
  for (Warp& warp : warps_) warp.restart();
}

void Block::run(int64_t& budget) {
  constexpr int64_t turn_length = 1 << 18;
  constexpr int64_t cost_of_a_round = 64;
  for (int64_t turn = turn_length; turn > 0 && !finished();) {
    int64_t work = 0;
    for (Warp& warp : warps_) {
      try {
        work += warp.run();
      } catch (const Fault& fault) {
        blame(warp, *warp.current, fault);
      }
    }
    if (work == 0) {
      const Warp& stuck = *std::ranges::find_if(warps_, &Warp::live);
      blame(stuck, stuck.blocked_at(),
            {CUDA_ERROR_LAUNCH_FAILED, "deadlock: waits for threads that never come"});
    }
    turn -= work + cost_of_a_round;
    budget -= work + cost_of_a_round;
  }
}

void Block::arrive(int barrier, uint32_t expected, Warp::Tally tally) {
  barriers_[barrier].expected = expected;
  barriers_[barrier].tally.threads += tally.threads;
  barriers_[barrier].tally.votes += tally.votes;
  release_if_complete(barrier);
}

void Block::retire(int threads) {
  live_threads_ -= threads;
  for (size_t barrier = 0; barrier < barriers_.size(); ++barrier) release_if_complete(barrier);
}

void Block::release_if_complete(int barrier) {
  const auto [tally, expected] = barriers_[barrier];
  if (tally.threads == 0 || tally.threads < (expected ? expected : live_threads_)) return;
  barriers_[barrier] = {};
  ++phase;
  races.barrier();
  for (Warp& warp : warps_) {
    warp.tally = tally;
    warp.release(barrier);
  }
}

void Block::outside_shared(uint32_t address, uint32_t bytes) const {
  const bool dynamic = address >= dynamic_shared_start - 4096;
  fail(CUDA_ERROR_ILLEGAL_ADDRESS, "%u bytes at offset %d of %u bytes of %s shared memory", bytes,
       static_cast<int>(address - (dynamic ? dynamic_shared_start : static_shared_start)),
       dynamic ? dynamic_bytes_ : static_bytes_, dynamic ? "dynamic" : "static");
}

void Block::blame(const Warp& warp, const Instruction& instruction, const Fault& fault) const {
  fail(fault.code, "%s; in kernel %.200s, block (%u, %u, %u), warp %d, %s", fault.text.c_str(),
       launch.kernel.name.c_str(), position[0], position[1], position[2], warp.index,
       quote_line(launch.kernel.source, instruction.line).c_str());
}

bool Launch::advance(int64_t& budget) {
  const uint64_t blocks = volume(configuration.grid);
  while (budget > 0) {
    if (resident_.empty()) resident_.emplace_back(*this).restart(started_++);
    Block& block = resident_.front();
    block.run(budget);
    if (!block.finished()) {
      resident_.splice(resident_.end(), resident_, resident_.begin());
      if (started_ < blocks && std::ssize(resident_) < surroundings.resident_blocks) {
        resident_.emplace_front(*this).restart(started_++);
      }
    } else if (started_ < blocks) {
      block.restart(started_++);
    } else {
      resident_.pop_front();
      if (resident_.empty()) return true;
    }
  }
  return false;
}

}  // namespace emulator
