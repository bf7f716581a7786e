#include "base/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <fstream>
#include <mutex>
#include <new>
#include <utility>

#include "base/error.hpp"
#include "base/mutex.hpp"

namespace supple {
namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t huge_page = std::size_t{2} << 20;

std::atomic<std::int64_t> bytes_in_use{0};

std::int64_t machine_memory() {
  std::int64_t limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    std::int64_t stated = 0;
    if (std::ifstream(path) >> stated) limit = std::min(limit, stated);
  }
  return limit;
}

/// Asks for huge pages under large blocks, which spares the matrix kernel its TLB misses and the load its
/// page faults. It keeps the last few that were freed: clearing fresh pages for each run's outputs can cost
/// more than the run.
class HostResource final : public std::pmr::memory_resource {
  static constexpr std::size_t max_spare_blocks = 8;
  static constexpr std::size_t max_spare_bytes = std::size_t{256} << 20;
  /// What stays of those once a thread has gone on to many small blocks.
  static constexpr std::size_t lasting_spare_bytes = std::size_t{32} << 20;

  struct Block {
    void* start = nullptr;
    std::size_t bytes = 0;
  };

  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    thread_local std::uint8_t small_in_a_row = 0;
    if (bytes < huge_page) {
      if (++small_in_a_row == 0) keep_spare({}, lasting_spare_bytes);
      // An aligned operator new bypasses malloc's fast path, so keep the offset in the byte before the block.
      auto* raw = static_cast<std::byte*>(::operator new(bytes + alignment));
      const std::size_t offset = alignment - reinterpret_cast<std::uintptr_t>(raw) % alignment;
      raw[offset - 1] = static_cast<std::byte>(offset);
      return raw + offset;
    }
    small_in_a_row = 0;
    void* block = take_spare(bytes);
    if (block == nullptr) block = ::operator new (room_for(bytes), std::align_val_t{huge_page});
    madvise(block, bytes / page * page, MADV_HUGEPAGE);
    return block;
  }

  void do_deallocate(void* block, std::size_t bytes, std::size_t /*alignment*/) override {
    if (bytes >= huge_page) return keep_spare({block, room_for(bytes)}, max_spare_bytes);
    auto* start = static_cast<std::byte*>(block);
    ::operator delete(start - static_cast<std::size_t>(start[-1]));
  }

  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  /// Few sizes, so that a spare block suits the next shape too. Pages that are never touched cost nothing.
  static std::size_t room_for(std::size_t bytes) {
    return bytes <= max_spare_bytes ? std::bit_ceil(bytes) : (bytes + huge_page - 1) / huge_page * huge_page;
  }
  static void free(Block block) { ::operator delete (block.start, std::align_val_t{huge_page}); }

  void* take_spare(std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto spare = std::ranges::find(spares_, room_for(bytes), &Block::bytes);
    return spare != spares_.end() ? std::exchange(*spare, {}).start : nullptr;
  }

  /// The block may be empty.
  void keep_spare(Block block, std::size_t most_bytes) {
    if (block.bytes > most_bytes) return free(block);
    const std::lock_guard lock(mutex_);
    // The newest goes first, and the oldest make room.
    if (block.start != nullptr) {
      free(std::exchange(spares_.back(), block));
      std::ranges::rotate(spares_, spares_.end() - 1);
    }
    for (std::size_t total = 0; Block & spare : spares_) {
      total += spare.bytes;
      if (total > most_bytes) free(std::exchange(spare, {}));
    }
  }

  Mutex mutex_;
  std::array<Block, max_spare_blocks> spares_;
};

}  // namespace

void prefetch(const void* start, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes; done += memory_alignment) {
    __builtin_prefetch(static_cast<const std::byte*>(start) + done, 0, 2);
    asm volatile("");  // GCC deletes a loop that only prefetches.
  }
}

std::int64_t element_count(std::span<const std::int64_t> shape, DataType type) {
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0 || size > max_size; })) return -1;
  if (std::ranges::contains(shape, 0)) return 0;
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (__builtin_mul_overflow(count, size, &count) || count > max_size) return -1;
  }
  return count * size_of(type) <= max_size ? count : -1;
}

Allocator::Allocator(std::int64_t limit, std::pmr::memory_resource* resource) {
  static const std::int64_t machine = machine_memory();
  static auto* const host = new HostResource;  // Never destroyed: tensors may outlive static objects.
  limit_ = limit > 0 ? limit : machine;
  resource_ = resource != nullptr ? resource : host;
}

Memory Allocator::allocate(std::int64_t bytes) const {
  const std::int64_t before = bytes_in_use.fetch_add(bytes, std::memory_order_relaxed);
  void* block = nullptr;
  try {
    require<RunError>(before + bytes <= limit_,
                      "out of memory: {} more bytes are needed, with {} in use and a memory_limit of {}",
                      bytes, before, limit_);
    try {
      block = resource_->allocate(static_cast<std::size_t>(bytes), memory_alignment);
    } catch (const std::bad_alloc&) {
      fail<RunError>("out of memory: {} bytes could not be allocated", bytes);
    }
  } catch (...) {
    bytes_in_use.fetch_sub(bytes, std::memory_order_relaxed);
    throw;
  }
  return {static_cast<std::byte*>(block), [bytes, resource = resource_](std::byte* freed) {
            resource->deallocate(freed, static_cast<std::size_t>(bytes), memory_alignment);
            bytes_in_use.fetch_sub(bytes, std::memory_order_relaxed);
          }};
}

}  // namespace supple
