#include "api/heap.hpp"

#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

using supple::testing::heap;

void* allocate(std::size_t bytes, std::size_t alignment) {
  const long number = heap.allocations++;
  void* block = nullptr;
  if ((heap.first_refused <= number && number < heap.end_refused) ||
      posix_memalign(&block, alignment, bytes == 0 ? 1 : bytes) != 0) {
    throw std::bad_alloc();
  }
  ++heap.blocks;
  return block;
}

void release(void* block) {
  if (block != nullptr) --heap.blocks;
  std::free(block);
}

}  // namespace

void* operator new(std::size_t bytes) { return allocate(bytes, alignof(std::max_align_t)); }
void* operator new(std::size_t bytes, std::align_val_t to) {
  return allocate(bytes, static_cast<std::size_t>(to));
}
// The standard library's own would call the first, but a sanitizer's does not.
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept try {
  return operator new(bytes);
} catch (const std::bad_alloc&) {
  return nullptr;
}
void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { release(block); }
void operator delete(void* block, std::align_val_t /*to*/) noexcept { release(block); }
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*to*/) noexcept { release(block); }
