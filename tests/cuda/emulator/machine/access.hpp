#pragma once

#include "machine/warp.hpp"

namespace emulator {

enum class Access : uint8_t { read, write };

using Pointers = std::array<std::byte*, warp_size>;

/// Finds the bytes that some lanes access, at the address that an instruction gives by its space, first
/// slot and immediate. Fails on any that is misaligned, out of bounds or part of a race.
void locate(const Instruction& instruction, Warp& warp, Lanes lanes, Access access, Pointers& pointers);

/// The same for one lane's global access, of which only the first `used` bytes need exist.
std::byte* locate_global(Warp& warp, int lane, uint64_t address, uint32_t alignment, uint32_t used);

/// The same for a write to shared memory.
std::byte* locate_shared(Warp& warp, uint32_t address, uint32_t bytes);

}  // namespace emulator
