#include "machine/pipelines.hpp"

#include <algorithm>
#include <iterator>

#include "fault.hpp"
#include "machine/memory.hpp"

namespace emulator {

void Pipelines::restart() {
  barriers_.clear();
  holds_.clear();
}

void Pipelines::start(uint32_t barrier, uint32_t threads) { barriers_[barrier] = {threads, threads}; }

Pipelines::Barrier& Pipelines::at(uint32_t barrier) {
  const auto found = barriers_.find(barrier);
  require(found != barriers_.end(), "an mbarrier that was not initialised", CUDA_ERROR_LAUNCH_FAILED);
  return found->second;
}

void Pipelines::advance(Barrier& barrier) {
  if (barrier.missing > 0 || barrier.bytes != 0) return;
  barrier.missing = barrier.threads;
  ++barrier.phase;
  std::ranges::move(barrier.arriving, std::back_inserter(barrier.arrived));
  barrier.arriving.clear();
}

void Pipelines::arrive(uint32_t barrier, int64_t expected_bytes) {
  Barrier& state = at(barrier);
  require(state.missing > 0, "more arrivals than an mbarrier expects", CUDA_ERROR_LAUNCH_FAILED);
  --state.missing;
  state.bytes += expected_bytes;
  vain_waits_ = 0;
  advance(state);
}

void Pipelines::attach(uint32_t barrier, Copy copy, bool counts) {
  const auto overlaps = [&](const Hold& hold) {
    return hold.offset < copy.offset + copy.bytes.size() && copy.offset < hold.offset + hold.bytes;
  };
  require(std::ranges::none_of(holds_, overlaps),
          "a race: overwrites what the tensor cores may still be reading", CUDA_ERROR_LAUNCH_FAILED);
  Barrier& state = at(barrier);
  std::fill_n(shared_.begin() + copy.offset, copy.bytes.size(), std::byte{poison});
  state.bytes -= counts ? std::ssize(copy.bytes) : 0;
  state.arriving.push_back(std::move(copy));
  advance(state);
}

bool Pipelines::has_ended(uint32_t barrier, uint32_t parity) {
  constexpr int64_t patience = 1 << 16;
  Barrier& state = at(barrier);
  if (state.phase % 2 == parity) {
    require(++vain_waits_ < patience, "deadlock: waits at an mbarrier for what never comes",
            CUDA_ERROR_LAUNCH_FAILED);
    return false;
  }
  for (const Copy& copy : state.arrived) std::ranges::copy(copy.bytes, shared_.begin() + copy.offset);
  state.arrived.clear();
  return true;
}

void Pipelines::hold(int warp, uint32_t offset, uint32_t bytes) {
  holds_.push_back({warp, 0, offset, bytes});
}

void Pipelines::commit(int warp) {
  for (Hold& hold : holds_) hold.age += hold.warp == warp ? 1 : 0;
}

void Pipelines::await(int warp, uint32_t pending) {
  std::erase_if(holds_, [&](const Hold& hold) { return hold.warp == warp && hold.age > pending; });
}

}  // namespace emulator
