#pragma once

#include <algorithm>
#include <vector>

#include "runtime/device.hpp"

namespace supple::runtime {

/// Device memory that holds one value at a time, and grows geometrically.
struct Slot {
  std::byte* data = nullptr;
  int64_t capacity = 0;  ///< The bytes that may be written.
  Memory owner;          ///< Null if the memory is borrowed.
  int64_t peak = 0;      ///< The most that was claimed since the last `trim`.

  /// For an input that came to a GPU from the host: where the host still has it, for the length of the run.
  const std::byte* mirror = nullptr;

  DataType type{};
  std::vector<int64_t> shape;

  /// The value is dense, unless it has room for `room` positions along `padded_axis`.
  int padded_axis = -1;
  int64_t room = 0;

  int64_t size_in_bytes() const;

  /// Makes room for `bytes`, and loses the value if the memory moves.
  void claim(int64_t bytes, Device& device) {
    peak = std::max(peak, bytes);
    if (bytes > capacity) grow(bytes, device);
  }

  /// Points at memory that the slot does not own. It may write up to `writable` bytes there.
  void borrow(void* memory, int64_t writable = 0) {
    owner.reset();
    mirror = nullptr;
    data = static_cast<std::byte*>(memory);
    capacity = writable;
    padded_axis = -1;
  }

  /// Gives up memory that recent values left mostly unused, and the value with it.
  void trim();

  /// Takes a tensor's value, in its own memory if the device can read that.
  void from_tensor(const Tensor& tensor, Device& device, Stream& stream);
  /// Gives up a dense value with its memory, which stays on the device.
  Tensor to_tensor(Device& device);
  /// Gives up a dense value, with its memory if the host can read that.
  Tensor to_host(Device& device, Stream& stream);
  /// Brings some bytes of a dense value to the host.
  void read(void* host, int64_t offset, int64_t bytes, Stream& stream) const;
  /// Copies the value if it is borrowed.
  void own(Device& device, Stream& stream);

  /// Takes a dense copy of another slot's value.
  void assign(const Slot& source, Device& device, Stream& stream);

  /// Moves the value to where it has room for `positions` along `axis`, or makes it dense if `axis` is -1.
  void pad(int axis, int64_t positions, Device& device, Stream& stream);

 private:
  void grow(int64_t bytes, Device& device);
  void copy_value(const Slot& source, Stream& stream);
};

}  // namespace supple::runtime
