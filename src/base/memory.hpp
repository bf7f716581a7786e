#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <span>

#include <supple/data_type.hpp>

namespace supple {

/// Shared ownership of some bytes.
using Memory = std::shared_ptr<std::byte>;
using ConstMemory = std::shared_ptr<const std::byte>;

/// Every allocation starts on a cache line, which is also the widest vector.
inline constexpr std::int64_t memory_alignment = 64;

/// Starts loading those bytes into the second-level cache. They need not be readable.
void prefetch(const void* start, std::size_t bytes);

inline constexpr int max_rank = 32;
/// No axis is longer and no tensor has more bytes, so a few sizes can be added without overflow.
inline constexpr std::int64_t max_size = std::int64_t{1} << 48;
/// Integer tensors of up to this many elements may be followed symbolically, as shapes and axes are.
inline constexpr std::int64_t max_symbolic_elements = 64;

/// The number of elements of a shape, or -1 if a size is negative or the tensor would pass `max_size`.
std::int64_t element_count(std::span<const std::int64_t> shape, DataType type);

/// Allocates host memory for tensors, and keeps the total of the whole process under a limit.
class Allocator {
 public:
  /// A `limit` of 0 means the machine's or container's memory. Without a `resource`, large blocks go on
  /// huge pages.
  explicit Allocator(std::int64_t limit = 0, std::pmr::memory_resource* resource = nullptr);

  std::int64_t limit() const { return limit_; }

  /// Uninitialised memory. Throws `RunError` rather than pass the limit.
  Memory allocate(std::int64_t bytes) const;

 private:
  std::int64_t limit_;
  std::pmr::memory_resource* resource_;
};

}  // namespace supple
