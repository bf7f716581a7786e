#include "cpu/matrix/arena.hpp"

#include "cpu/matrix/range.hpp"

namespace supple::cpu {
namespace {

constexpr int64_t huge_page = 2 << 20;

/// A model with only smaller weights than this should not pay for a huge page.
constexpr int64_t smallest_shared = 32 << 10;

/// Blocks grow to this, so that little is lost at their ends. Pages that are never touched cost nothing.
constexpr int64_t largest_block = 8 * huge_page;

/// The block being filled. It lives only as long as the weights in it do.
struct OpenBlock {
  const Device* device = nullptr;
  std::weak_ptr<std::byte> memory;
  int64_t size = 0;
  int64_t used = 0;
};

}  // namespace

Memory allocate_for_weights(Device& device, int64_t bytes) {
  device.count_packed(bytes);
  if (bytes < smallest_shared || bytes >= huge_page) return device.allocate(bytes);
  thread_local OpenBlock open;
  Memory block = open.device == &device ? open.memory.lock() : nullptr;
  if (!block || open.used + bytes > open.size) {
    const int64_t size = block ? std::min(2 * open.size, largest_block) : huge_page;
    block = device.allocate(size);
    open = {&device, block, size};
  }
  Memory part(block, block.get() + open.used);
  open.used += round_up(bytes, memory_alignment);
  return part;
}

}  // namespace supple::cpu
