#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <vector>

namespace emulator {

/// What memory holds before it is written: a NaN in every floating-point type, and -1 as an index.
constexpr int poison = 0xff;

constexpr uint64_t round_up(uint64_t n, uint64_t step) { return (n + step - 1) / step * step; }

enum class Residence : uint8_t { device, pinned, module };

/// Who wrote to a granule of memory last.
struct Writer {
  uint32_t launch = 0;
  uint32_t phase = 0;
  uint32_t block : 23 = 0;
  uint32_t warp : 5 = 0;
  uint32_t bytes : 4 = 0;  ///< Those that it wrote, unless the access was one that may race.
};

struct Allocation {
  static constexpr uint64_t granule = 4;

  uint64_t address = 0;
  uint64_t size = 0;
  Residence residence = Residence::device;
  std::unique_ptr<std::byte, decltype(&std::free)> bytes{nullptr, std::free};
  std::vector<Writer> writers;  ///< Empty until a kernel writes.

  bool holds(uint64_t first, uint64_t count) const {
    return count <= size && first - address <= size - count;
  }
  std::byte* at(uint64_t where) const { return bytes.get() + (where - address); }
};

/// All that kernels can reach through a global address. Device addresses lie outside the host's address
/// space, so the host faults on them, and none is given out twice, so a stale one is always caught.
class Memory {
 public:
  uint64_t capacity = 0;

  Allocation& allocate(uint64_t size, Residence residence);
  void release(uint64_t address, Residence residence);

  /// The allocation that holds this byte, if any.
  Allocation* find(uint64_t address);
  /// The allocation that holds all these bytes. Fails if there is none, and says what lies nearest.
  Allocation& holder(uint64_t address, uint64_t size);
  std::byte* at(uint64_t address, uint64_t size) { return holder(address, size).at(address); }

  uint64_t live_bytes(Residence residence) const;
  static bool is_device_address(uint64_t address) { return address >= first_device_address; }

 private:
  static constexpr uint64_t first_device_address = uint64_t{1} << 52;

  std::map<uint64_t, Allocation> allocations_;
  uint64_t next_address_ = first_device_address;
};

}  // namespace emulator
