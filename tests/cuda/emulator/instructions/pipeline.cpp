// Barriers in shared memory, and the copies that arrive at them. A step's first slot is its barrier.

#include <cstring>

#include "instructions/families.hpp"
#include "instructions/lanes.hpp"
#include "machine/access.hpp"
#include "machine/launch.hpp"

namespace emulator {
namespace {

/// Calls `work(barrier, lane)` for each active lane.
void for_each_barrier(const Instruction& i, Warp& warp, const auto& work) {
  for_each_lane(warp.active(), [&](int lane) {
    const auto address = static_cast<uint32_t>(warp[i.slots[0]][lane] + i.immediate);
    require(address % 8 == 0, "an mbarrier is not aligned", CUDA_ERROR_MISALIGNED_ADDRESS);
    work(warp.block.shared_offset(address, 8), lane);
  });
}

void start(const Instruction& i, Warp& warp) {
  for_each_barrier(i, warp, [&](uint32_t barrier, int lane) {
    warp.block.pipelines.start(barrier, warp[i.slots[1]][lane]);
  });
}

void arrive(const Instruction& i, Warp& warp) {
  for_each_barrier(i, warp, [&](uint32_t barrier, int lane) {
    warp.block.pipelines.arrive(barrier, warp[i.slots[1]][lane]);
  });
}

void arrive_after_copies(const Instruction& i, Warp& warp) {
  Pipelines& pipelines = warp.block.pipelines;
  for_each_barrier(i, warp, [&](uint32_t barrier, int lane) {
    for (const PendingCopy& copy : std::exchange(warp.copies[lane].pending, {})) {
      pipelines.attach(barrier,
                       {warp.block.shared_offset(copy.target, copy.size),
                        {copy.data.begin(), copy.data.begin() + copy.size}},
                       false);
    }
    pipelines.arrive(barrier);
  });
}

/// Slots: the barrier, the parity, the result.
void try_wait(const Instruction& i, Warp& warp) {
  bool must_wait = false;
  for_each_barrier(i, warp, [&](uint32_t barrier, int lane) {
    const bool has_ended = warp.block.pipelines.has_ended(barrier, warp[i.slots[1]][lane]);
    warp[i.slots[2]][lane] = has_ended ? 1 : 0;
    must_wait = must_wait || !has_ended;
  });
  if (must_wait) warp.yield();
}

/// What lies outside the tensor is zeros.
std::vector<std::byte> read_box(const TensorMap& map, const std::array<int32_t, TensorMap::rank>& corner,
                                Warp& warp, int lane) {
  constexpr uint32_t chunk_bytes = 16;
  std::vector<std::byte> bytes(size_t{TensorMap::row_bytes} * map.box[1] * map.box[2] * map.box[3]);
  for (uint32_t place = 0; place < bytes.size(); place += chunk_bytes) {
    uint64_t address = map.address;
    uint64_t valid = chunk_bytes;
    for (uint32_t axis = 0, rest = place / TensorMap::element_bytes; axis < TensorMap::rank;
         rest /= map.box[axis++]) {
      const auto at = static_cast<uint64_t>(int64_t{corner[axis]} + rest % map.box[axis]);
      if (at >= map.sizes[axis]) valid = 0;
      if (axis == 0) valid = std::min(valid, (map.sizes[0] - at) * TensorMap::element_bytes);
      address += at * map.strides[axis];
    }
    if (valid > 0)
      std::memcpy(&bytes[swizzled(place)], locate_global(warp, lane, address, chunk_bytes, valid), valid);
  }
  return bytes;
}

/// Slots: the barrier, the target, the map, and the coordinates.
void copy_box(const Instruction& i, Warp& warp) {
  for_each_barrier(i, warp, [&](uint32_t barrier, int lane) {
    const auto address = get<uint64_t>(&warp[i.slots[2]], lane);
    const uint32_t target = warp[i.slots[1]][lane];
    require(address % 64 == 0 && target % 1024 == 0, "a tensor map or a swizzled tile is not aligned",
            CUDA_ERROR_MISALIGNED_ADDRESS);
    const Allocation& holder = warp.block.launch.surroundings.memory.holder(address, sizeof(TensorMap));
    TensorMap map{};
    std::memcpy(&map, holder.bytes.get() + (address - holder.address), sizeof map);
    std::array<int32_t, TensorMap::rank> corner{};
    for (int axis = 0; axis < TensorMap::rank; ++axis)
      corner[axis] = get<int32_t>(&warp[i.slots[3 + axis]], lane);
    std::vector<std::byte> bytes = read_box(map, corner, warp, lane);
    const uint32_t offset = warp.block.shared_offset(target, bytes.size());
    warp.block.pipelines.attach(barrier, {offset, std::move(bytes)}, true);
  });
}

void emit_at(Decoder& d, Handler handler, const Operand& barrier, std::vector<Value> values = {}) {
  emit_access(d, handler, d.address(barrier, Space::shared), 8, std::move(values));
}

void decode_barrier(Decoder& d, Statement& s) {
  s.take_all({"shared::cta", "b64"});
  if (s.take("init")) {
    emit_at(d, start, s[0], {d.source(s[1])});
  } else if (s.take("arrive")) {
    emit_at(d, arrive, s[1], {s.take("expect_tx") ? d.source(s[2]) : d.constant(0)});
  } else {
    s.take_all({"try_wait", "parity"});
    emit_at(d, try_wait, s[1], {d.source(s[2]), d.target(s[0])});
  }
}

void decode_copy_box(Decoder& d, Statement& s) {
  s.take_all({"async", "tensor", "4d", "shared::cluster", "global", "mbarrier::complete_tx::bytes"});
  if (s[1].parts.size() != 2 || s[1].parts[1].parts.size() != TensorMap::rank) unsupported();
  std::vector<Value> values{d.source(s[0]), d.source(s[1].parts[0], b64)};
  for (const Operand& coordinate : s[1].parts[1].parts) values.push_back(d.source(coordinate));
  emit_at(d, copy_box, s[2], values);
}

}  // namespace

bool decode_pipeline(Decoder& d, Statement& s) {
  if (s.name == "mbarrier") {
    decode_barrier(d, s);
  } else if (s.name == "cp" && s.take("bulk")) {
    decode_copy_box(d, s);
  } else if (s.name == "cp" && s.take("mbarrier")) {
    s.take_all({"async", "arrive", "noinc", "shared::cta", "b64"});
    emit_at(d, arrive_after_copies, s[0]);
  } else if (s.name == "fence" && s.take("proxy")) {  // There is one view of memory, and no cache of maps.
    s.ignore({"async", "shared::cta", "tensormap::generic", "acquire", "sys"});
  } else {
    return s.name == "prefetch" && s.take("tensormap");
  }
  return true;
}

}  // namespace emulator
