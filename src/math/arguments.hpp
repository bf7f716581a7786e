#pragma once

#include <cstdint>

#include <supple/data_type.hpp>

namespace supple {
using std::int64_t;
}

namespace supple::math {

/// A place in device memory: an entry of the run's table of bases, plus bytes. Inputs, outputs and the
/// workspace may move between runs, and only the table changes.
struct Address {
  int64_t offset = 0;
  std::int32_t base = 0;
  /// Of the elements there. It tells a kernel that computes in float32 which of its tensors are 16-bit
  /// floats.
  DataType type = DataType::float32;

  /// False for an optional operand that is absent.
  constexpr explicit operator bool() const { return base != 0; }
  constexpr Address operator+(int64_t bytes) const { return {offset + bytes, base, type}; }
  constexpr Address element(int64_t index) const { return *this + index * size_of(type); }
};

/// A list inside an argument block. It lives as long as the plan that was bound with it.
template <class T>
struct Array {
  const T* data = nullptr;
  int64_t size = 0;

  constexpr const T* begin() const { return data; }
  constexpr const T* end() const { return data + size; }
  constexpr const T& operator[](int64_t index) const { return data[index]; }
  constexpr const T& back() const { return data[size - 1]; }
  constexpr bool empty() const { return size == 0; }
};

/// A tensor as a kernel walks it: one stride for each of the kernel's axes, in elements.
/// A stride of 0 broadcasts, and a negative one runs backwards.
struct Operand {
  Address address;
  Array<int64_t> strides;
};

/// What `prepare` sees in place of a size or stride that changes with the model's inputs.
inline constexpr int64_t unknown = INT64_MIN;

}  // namespace supple::math
