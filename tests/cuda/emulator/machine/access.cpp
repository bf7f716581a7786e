#include "machine/access.hpp"

#include "fault.hpp"
#include "machine/launch.hpp"

namespace emulator {
namespace {

void check_alignment(uint64_t address, uint32_t bytes) {
  if (address % bytes != 0)
    fail(CUDA_ERROR_MISALIGNED_ADDRESS, "%#lx is not aligned to %u bytes", address, bytes);
}

/// With dependent launch a kernel starts while earlier ones run. Until it has waited for them it must write
/// nothing, and read nothing that they write.
void check_early(const Surroundings& around, const Allocation& allocation, uint64_t offset, uint32_t bytes,
                 Access access) {
  require(access == Access::read, "a race: writes global memory before griddepcontrol.wait",
          CUDA_ERROR_LAUNCH_FAILED);
  if (allocation.writers.empty()) return;
  for (uint64_t at = offset; at < offset + bytes; at += Allocation::granule) {
    const uint32_t writer = allocation.writers[at / Allocation::granule];
    require(writer < around.overlaps_from || writer == around.serial,
            "a race: reads what the kernel before it writes, before griddepcontrol.wait",
            CUDA_ERROR_LAUNCH_FAILED);
  }
}

[[gnu::always_inline]] inline std::byte* in_global(Warp& warp, int lane, uint64_t address, uint32_t bytes,
                                                   Access access, Allocation*& recent) {
  const Surroundings& around = warp.block.launch.surroundings;
  if (!recent || !recent->holds(address, bytes)) recent = &around.memory.holder(address, bytes);
  const uint64_t offset = address - recent->address;
  if (!(warp.synchronized >> lane & 1)) check_early(around, *recent, offset, bytes, access);
  if (access != Access::read) {
    if (recent->writers.empty()) recent->writers.resize(recent->size / Allocation::granule + 1);
    for (uint32_t at = 0; at < bytes; at += Allocation::granule) {
      recent->writers[(offset + at) / Allocation::granule] = around.serial;
    }
  }
  return recent->bytes.get() + offset;
}

template <int bytes>
[[gnu::always_inline]] inline std::byte* in_shared(Warp& warp, uint32_t address, Access access) {
  Block& block = warp.block;
  const uint32_t offset = block.shared_offset(address, bytes);
  if (access == Access::read) block.races.read<bytes>(offset, warp.index);
  if (access == Access::write) block.races.write<bytes>(offset, warp.index);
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
      pointers[lane] = in_shared<bytes>(warp, address, access);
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
    pointers[lane] = space == Space::global   ? in_global(warp, lane, address, bytes, access, recent)
                     : space == Space::shared ? in_shared<bytes>(warp, address, access)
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
  return in_global(warp, lane, address, used, Access::read, recent);
}

std::byte* locate_shared(Warp& warp, uint32_t address, uint32_t bytes) {
  check_alignment(address, bytes);
  return bytes == 16  ? in_shared<16>(warp, address, Access::write)
         : bytes == 8 ? in_shared<8>(warp, address, Access::write)
                      : in_shared<4>(warp, address, Access::write);
}

}  // namespace emulator
