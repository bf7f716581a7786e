#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "cpu/rig.hpp"

namespace supple::testing {

using Sizes = std::vector<int64_t>;

/// Elements that end at a page which may not be touched. Sanitizers do not see masked loads and stores.
template <class T>
class Fenced : public std::span<T> {
 public:
  explicit Fenced(int64_t count) {
    const int64_t page = sysconf(_SC_PAGESIZE);
    const int64_t usable = (count * sizeof(T) / page + 1) * page;
    length_ = usable + page;
    start_ = static_cast<std::byte*>(
        mmap(nullptr, length_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(start_ + usable, page, PROT_NONE);
    std::span<T>::operator=({reinterpret_cast<T*>(start_ + usable) - count, static_cast<std::size_t>(count)});
  }

  explicit Fenced(const std::vector<T>& values) : Fenced(std::ssize(values)) {
    std::ranges::copy(values, this->begin());
  }
  Fenced(const Fenced&) = delete;
  ~Fenced() { munmap(start_, length_); }

  math::Address place(int64_t offset = 0) const { return address(this->data() + offset); }
  std::vector<T> values() const { return {this->begin(), this->end()}; }

 private:
  std::byte* start_;
  int64_t length_;
};

inline int64_t product(const Sizes& sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) count *= size;
  return count;
}

/// Where the elements of some sizes lie in an array.
struct Layout {
  Sizes strides;
  int64_t origin = 0;
  int64_t span = 1;

  /// Of the element that is number `flat` in row-major order.
  int64_t offset_of(const Sizes& sizes, int64_t flat) const {
    int64_t offset = origin;
    for (auto axis = sizes.size(); axis-- > 0; flat /= sizes[axis])
      offset += flat % sizes[axis] * strides[axis];
    return offset;
  }
};

/// Seeded test data.
class Random {
 public:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  std::uint64_t bits() { return engine_(); }

  template <class T>
  std::vector<T> values(int64_t count, double low, double high) {
    std::vector<T> result(count);
    for (T& value : result)
      value = static_cast<T>(low + (high - low) * 0x1p-53 * static_cast<double>(engine_() >> 11));
    return result;
  }

  /// Sizes around those of vectors and blocks, whose product is at most `limit`.
  Sizes sizes(int64_t limit) {
    static constexpr int64_t choices[] = {1, 1, 2, 3, 4, 5, 8, 15, 16, 17, 33, 64, 65, 130, 1030, 5000};
    Sizes result;
    for (int64_t rank = between(1, 5); std::ssize(result) < rank;) {
      const int64_t size = choices[between(0, std::ssize(choices) - 1)];
      if (size * product(result) <= limit) result.push_back(size);
    }
    std::ranges::shuffle(result, engine_);
    return result;
  }

  /// At times padded, stepped or reversed; if `to_read`, also transposed or broadcast.
  Layout layout(const Sizes& sizes, bool to_read = true) {
    std::vector<std::size_t> order;
    for (auto axis = sizes.size(); axis-- > 0;) order.push_back(axis);
    if (to_read && one_in(2)) std::ranges::shuffle(order, engine_);
    Layout layout{Sizes(sizes.size())};
    int64_t pitch = one_in(8) ? 2 : 1;
    for (const std::size_t axis : order) {
      if (to_read && one_in(5)) continue;
      const bool reversed = one_in(8);
      layout.strides[axis] = reversed ? -pitch : pitch;
      layout.origin += reversed ? (sizes[axis] - 1) * pitch : 0;
      layout.span += (sizes[axis] - 1) * pitch;
      pitch = pitch * sizes[axis] + (one_in(4) ? 3 : 0);
    }
    return layout;
  }

 private:
  std::mt19937_64 engine_{7};
};

}  // namespace supple::testing
