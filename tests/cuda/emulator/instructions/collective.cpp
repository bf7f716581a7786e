// Instructions that join threads: a warp's exchanges, a block's barriers, and dependent launch.

#include <algorithm>

#include "instructions/families.hpp"
#include "instructions/lanes.hpp"
#include "machine/launch.hpp"

namespace emulator {
namespace {

/// Waits for every lane that the masks in the first slot name. The steps after it run with them all.
void gather(const Instruction& i, Warp& warp) {
  Lanes members = 0;
  for_each_lane(warp.active(), [&](int lane) {
    const Lanes mask = warp[i.slots[0]][lane];
    require(mask >> lane & 1, "a thread is missing from its own member mask", CUDA_ERROR_ILLEGAL_INSTRUCTION);
    members |= mask;
  });
  warp.gather(members);
}

Value emit_gather(Decoder& d, Statement& s) {
  if (!s.take("sync")) unsupported();
  const Value mask = d.source(s[s.operands.size() - 1]);
  d.emit(gather, {mask});
  return mask;
}

enum Shuffle : uint8_t { up, down, butterfly, indexed };

/// Slots: the result, whether its source lane was in range, the value, the lane, the bounds, the members.
void shuffle(const Instruction& i, Warp& warp) {
  Row values;
  Row in_range;
  for (int lane = 0; lane < warp_size; ++lane) {
    const int b = warp[i.slots[3]][lane] & 31;
    const uint32_t bounds = warp[i.slots[4]][lane];
    const int segment = bounds >> 8 & 31;
    const int limit = (lane & segment) | (bounds & 31 & ~segment);
    int from = i.immediate == up          ? lane - b
               : i.immediate == down      ? lane + b
               : i.immediate == butterfly ? lane ^ b
                                          : (lane & segment) | (b & ~segment);
    in_range[lane] = i.immediate == up ? from >= limit : from <= limit;
    if (!in_range[lane]) from = lane;
    const bool takes_part = (warp.active() & warp[i.slots[5]][lane]) >> from & 1;
    values[lane] = takes_part ? warp[i.slots[2]][from] : ~0U;
  }
  write<uint32_t>(warp, i.slots[0], [&](int lane) { return values[lane]; });
  write<uint32_t>(warp, i.slots[1], [&](int lane) { return in_range[lane]; });
}

enum Vote : uint8_t { all, any, uniform, ballot };

// These three have the slots: the result, the value, the members.
void vote(const Instruction& i, Warp& warp) {
  const Lanes ayes = nonzero(warp[i.slots[1]]);
  write<uint32_t>(warp, i.slots[0], [&](int lane) -> uint32_t {
    const Lanes members = warp[i.slots[2]][lane] & warp.active();
    const Lanes votes = ayes & members;
    return i.immediate == all       ? votes == members
           : i.immediate == any     ? votes != 0
           : i.immediate == uniform ? votes == 0 || votes == members
                                    : votes;
  });
}

void reduce(const Instruction& i, Warp& warp) {
  write<uint32_t>(warp, i.slots[0], [&](int lane) {
    const Row& values = warp[i.slots[1]];
    uint32_t total = values[lane];
    for_each_lane(warp[i.slots[2]][lane] & warp.active() & ~(1U << lane),
                  [&](int other) { total = i.combine(total, values[other], 0); });
    return total;
  });
}

template <class T>
void match(const Instruction& i, Warp& warp) {
  write<uint32_t>(warp, i.slots[0], [&](int lane) {
    const Row* values = &warp[i.slots[1]];
    Lanes same = 0;
    for_each_lane(warp[i.slots[2]][lane] & warp.active(),
                  [&](int other) { same |= Lanes{get<T>(values, other) == get<T>(values, lane)} << other; });
    return same;
  });
}

/// Slots: the barrier, how many threads it expects, a vote. The immediate says whether to wait.
void arrive(const Instruction& i, Warp& warp) {
  const int first = std::countr_zero(warp.active());
  const uint32_t barrier = warp[i.slots[0]][first];
  require(barrier < 16, "there are 16 barriers", CUDA_ERROR_ILLEGAL_INSTRUCTION);
  if (i.immediate) warp.wait_at(barrier);
  const uint32_t votes = std::popcount(nonzero(warp[i.slots[2]]) & warp.active());
  warp.block.arrive(barrier, warp[i.slots[1]][first],
                    {static_cast<uint32_t>(std::popcount(warp.active())), votes});
}

void read_tally(const Instruction& i, Warp& warp) {
  const auto [threads, votes] = warp.tally;
  write<uint32_t>(warp, i.slots[0], [&](int) -> uint32_t {
    return i.immediate == all ? votes == threads : i.immediate == any ? votes != 0 : votes;
  });
}

void decode_barrier(Decoder& d, Statement& s) {
  if (s.take("warp")) {
    emit_gather(d, s);
    return;
  }
  s.take("cta");
  // The threads of a warp must all be at the same `bar`.
  if (s.name == "bar" || s.take("aligned")) d.emit(gather, {d.constant(all_lanes)});
  if (s.take("red")) {
    const int tally = s.take_any({"and", "or", "popc"});
    s.take_type();
    const bool counted = s.operands.size() == 4;
    d.emit(arrive, {d.source(s[1]), counted ? d.source(s[2]) : d.constant(0), d.source(s[counted ? 3 : 2])})
        .immediate = 1;
    d.emit(read_tally, {d.target(s[0])}).immediate = tally;
    return;
  }
  const int waits = s.take_any({"arrive", "sync"});
  if (waits < 0) unsupported();
  d.emit(arrive, {d.source(s[0]), s.operands.size() > 1 ? d.source(s[1]) : d.constant(0), d.constant(0)})
      .immediate = waits;
}

void decode_shuffle(Decoder& d, Statement& s) {
  const Value members = emit_gather(d, s);
  const int mode = s.take_any({"up", "down", "bfly", "idx"});
  s.take_type();
  const bool flagged = !s[0].parts.empty();
  d.emit(shuffle,
         {d.target(flagged ? s[0].parts[0] : s[0]), flagged ? d.target(s[0].parts[1]) : d.temporary(),
          d.source(s[1]), d.source(s[2]), d.source(s[3]), members})
      .immediate = mode;
}

/// vote, redux and match.
void decode_poll(Decoder& d, Statement& s) {
  const Value members = emit_gather(d, s);
  const Type type = s.take_type();
  const std::initializer_list<Value> values = {d.target(s[0]), d.source(s[1], type), members};
  if (s.name == "vote") {
    d.emit(vote, values).immediate = s.take_any({"all", "any", "uni", "ballot"});
  } else if (s.name == "redux") {
    const Combine combine = take_combination(s, type);
    d.emit(reduce, values).combine = combine;
  } else if (s.take("any")) {
    d.emit(type.width == 64 ? match<uint64_t> : match<uint32_t>, values);
  }
}

void read_active_mask(const Instruction& i, Warp& warp) {
  write<uint32_t>(warp, i.slots[0], [&](int) { return warp.active(); });
}

void wait_for_earlier_kernels(const Instruction&, Warp& warp) { warp.synchronized |= warp.active(); }

void launch_dependents(const Instruction&, Warp& warp) {
  if (warp.active() & ~warp.synchronized) warp.block.launch.lets_dependents_start_early = true;
}

}  // namespace

bool decode_collective(Decoder& d, Statement& s) {
  if (s.name == "bar" || s.name == "barrier") {
    decode_barrier(d, s);
  } else if (s.name == "shfl") {
    decode_shuffle(d, s);
  } else if (s.name == "vote" || s.name == "redux" || s.name == "match") {
    decode_poll(d, s);
  } else if (s.name == "activemask") {
    s.take_type();
    d.emit(read_active_mask, {d.target(s[0])});
  } else if (s.name == "nanosleep") {
    s.take_type();
    d.emit([](const Instruction&, Warp& warp) { warp.yield(); });
  } else if (s.name == "griddepcontrol") {
    d.emit(s.take_any({"wait", "launch_dependents"}) == 0 ? wait_for_earlier_kernels : launch_dependents);
  } else {
    return false;
  }
  return true;
}

}  // namespace emulator
