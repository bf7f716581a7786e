#include "machine/access.hpp"

#include "fault.hpp"
#include "machine/launch.hpp"

namespace emulator {
namespace {

void check_alignment(uint64_t address, uint32_t bytes) {
  if (address % bytes != 0)
    fail(CUDA_ERROR_MISALIGNED_ADDRESS, "%#lx is not aligned to %u bytes", address, bytes);
}

[[noreturn]] void race(const char* text) { fail(CUDA_ERROR_LAUNCH_FAILED, "a race: %s", text); }

/// An access to what a kernel has written must be ordered after that write.
void check_order(const Warp& warp, const Writer& last, const Writer& own, Access access) {
  const Launch& launch = warp.block.launch;
  if (last.launch != own.launch) {
    for (const auto [first, end] : launch.surroundings.unordered) {
      if (first <= last.launch && last.launch < end)
        race("touches what an independent node of the graph writes");
    }
  } else if (access == Access::read && !launch.has_fenced) {
    if (last.block != own.block) race("reads global memory that another block wrote, with no fence");
    if (last.warp != own.warp && last.phase == own.phase) {
      race("reads global memory that another warp wrote since the last barrier");
    }
  }
}

/// With dependent launch a kernel starts while earlier ones run. Until a thread has waited for them it must
/// write nothing, and read nothing that they write.
void track(const Warp& warp, int lane, Allocation& allocation, uint64_t offset, uint32_t bytes, Access access,
           bool may_race) {
  constexpr uint64_t granule = Allocation::granule;
  const Block& block = warp.block;
  const Surroundings& around = block.launch.surroundings;
  const bool early = !(warp.synchronized >> lane & 1);
  if (early && access == Access::write) race("writes global memory before griddepcontrol.wait");
  allocation.writers.resize(allocation.size / granule + 1);
  Writer own{around.serial};
  own.block = block.number;
  own.phase = block.phase;
  own.warp = warp.index;
  own.bytes = may_race ? 0 : ((1U << bytes) - 1) << offset % granule;
  for (uint64_t at = offset; at < offset + bytes; at += granule) {
    Writer& last = allocation.writers[at / granule];
    if (early && last.launch >= around.overlaps_from) {
      if (last.launch != own.launch)
        race("reads what the kernel before it writes, before griddepcontrol.wait");
    }
    if (last.bytes & own.bytes) check_order(warp, last, own, access);
    if (access == Access::write) last = own;
  }
}

[[gnu::always_inline]] inline std::byte* in_global(Warp& warp, int lane, uint64_t address, uint32_t bytes,
                                                   Access access, bool may_race, Allocation*& recent) {
  if (!recent || !recent->holds(address, bytes)) {
    recent = &warp.block.launch.surroundings.memory.holder(address, bytes);
  }
  const uint64_t offset = address - recent->address;
  if (access == Access::write || !recent->writers.empty())
    track(warp, lane, *recent, offset, bytes, access, may_race);
  return recent->bytes.get() + offset;
}

template <int bytes>
[[gnu::always_inline]] inline std::byte* in_shared(Warp& warp, uint32_t address, Access access,
                                                   bool may_race = false) {
  Block& block = warp.block;
  const uint32_t offset = block.shared_offset(address, bytes);
  if (!may_race) {
    access == Access::read ? block.races.read<bytes>(offset, warp.index)
                           : block.races.write<bytes>(offset, warp.index);
  }
  return block.shared.data() + offset;
}

std::byte* in_private(Warp& warp, int lane, Space space, uint32_t address, uint32_t bytes, Access access) {
  const Launch& launch = warp.block.launch;
  const bool local = space == Space::local;
  const uint32_t size = local ? launch.kernel.local_bytes : launch.kernel.parameter_bytes;
  if (uint64_t{address} + bytes > size) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "%u bytes at offset %d of %u bytes of %s", bytes,
         static_cast<int>(address), size, local ? "local memory" : "parameters");
  }
  if (local) return warp.local(lane) + address;
  require(access == Access::read, "writes a kernel's parameter", CUDA_ERROR_ILLEGAL_ADDRESS);
  return const_cast<std::byte*>(launch.configuration.parameters.data()) + address;
}

Space space_of(uint64_t address) {
  for (const Space space : {Space::shared, Space::local, Space::parameter}) {
    if (address >> 32 == window(space) >> 32) return space;
  }
  return Space::global;
}

template <int bytes>
void locate_all(const Instruction& i, Warp& warp, Lanes lanes, Access access, Pointers& pointers) {
  const Row* base = &warp[i.slots[0]];
  if (i.space == Space::shared) {
    return for_each_lane(lanes, [&](int lane) {
      const uint32_t address = base[0][lane] + i.immediate;
      check_alignment(address, bytes);
      pointers[lane] = in_shared<bytes>(warp, address, access, i.may_race);
    });
  }
  Allocation* recent = nullptr;
  for_each_lane(lanes, [&](int lane) {
    const uint64_t high = i.space <= Space::global ? base[1][lane] : 0;
    uint64_t address = (high << 32 | base[0][lane]) + i.immediate;
    check_alignment(address, bytes);
    Space space = i.space;
    if (space == Space::generic) {
      space = space_of(address);
      address -= window(space);
    }
    pointers[lane] = space == Space::global
                         ? in_global(warp, lane, address, bytes, access, i.may_race, recent)
                     : space == Space::shared ? in_shared<bytes>(warp, address, access, i.may_race)
                                              : in_private(warp, lane, space, address, bytes, access);
  });
}

}  // namespace

void locate(const Instruction& instruction, Warp& warp, Lanes lanes, Access access, Pointers& pointers) {
  constexpr std::array by_size{locate_all<1>, locate_all<2>, locate_all<4>, locate_all<8>, locate_all<16>};
  by_size[std::countr_zero(instruction.bytes)](instruction, warp, lanes, access, pointers);
}

std::byte* locate_global(Warp& warp, int lane, uint64_t address, uint32_t alignment, uint32_t used) {
  check_alignment(address, alignment);
  Allocation* recent = nullptr;
  return in_global(warp, lane, address, used, Access::read, false, recent);
}

std::byte* locate_shared(Warp& warp, uint32_t address, uint32_t bytes) {
  check_alignment(address, bytes);
  return bytes == 16  ? in_shared<16>(warp, address, Access::write)
         : bytes == 8 ? in_shared<8>(warp, address, Access::write)
                      : in_shared<4>(warp, address, Access::write);
}

}  // namespace emulator
