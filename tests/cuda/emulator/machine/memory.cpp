#include "machine/memory.hpp"

#include <cstring>

#include "fault.hpp"

namespace emulator {

Allocation& Memory::allocate(uint64_t size, Residence residence) {
  constexpr uint64_t alignment = 256;  // All that cuMemAlloc promises.
  constexpr uint64_t spacing = uint64_t{1} << 24;
  require(size > 0, "an allocation of no bytes");
  const bool fits = size <= capacity && live_bytes(Residence::device) <= capacity - size;
  if (residence == Residence::device && !fits) throw Fault{CUDA_ERROR_OUT_OF_MEMORY};

  Allocation allocation{.size = size, .residence = residence};
  allocation.bytes.reset(static_cast<std::byte*>(std::aligned_alloc(alignment, round_up(size, alignment))));
  if (!allocation.bytes) throw Fault{CUDA_ERROR_OUT_OF_MEMORY};
  std::memset(allocation.bytes.get(), poison, size);
  if (residence == Residence::pinned) {
    allocation.address = reinterpret_cast<uint64_t>(allocation.bytes.get());
  } else {
    allocation.address = next_address_ + spacing + alignment;
    next_address_ = round_up(allocation.address + size, spacing);
  }
  const uint64_t address = allocation.address;
  return allocations_[address] = std::move(allocation);
}

void Memory::release(uint64_t address, Residence residence) {
  const auto found = allocations_.find(address);
  if (found == allocations_.end() || found->second.residence != residence) {
    fail(CUDA_ERROR_INVALID_VALUE, "%#lx is not the start of a live allocation of this kind", address);
  }
  allocations_.erase(found);
}

Allocation* Memory::find(uint64_t address) {
  auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  Allocation& before = (--after)->second;
  return before.holds(address, 1) ? &before : nullptr;
}

Allocation& Memory::holder(uint64_t address, uint64_t size) {
  if (Allocation* found = find(address); found && found->holds(address, size)) return *found;
  constexpr uint64_t near = uint64_t{1} << 20;
  for (const auto& [start, allocation] : allocations_) {
    const uint64_t reach = allocation.residence == Residence::pinned ? 256 : near;
    if (address + reach - start < allocation.size + 2 * reach) {
      fail(CUDA_ERROR_ILLEGAL_ADDRESS, "%lu bytes at offset %ld of an allocation of %lu bytes", size,
           static_cast<int64_t>(address - start), allocation.size);
    }
  }
  fail(CUDA_ERROR_ILLEGAL_ADDRESS, "%lu bytes at %#lx, which is %s", size, address,
       is_device_address(address) ? "freed or was never allocated" : "neither device nor pinned memory");
}

uint64_t Memory::live_bytes(Residence residence) const {
  uint64_t total = 0;
  for (const auto& [address, allocation] : allocations_) {
    if (allocation.residence == residence) total += allocation.size;
  }
  return total;
}

}  // namespace emulator
