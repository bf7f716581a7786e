#include "runtime/slot.hpp"

#include "base/error.hpp"

namespace supple::runtime {
namespace {

int64_t bytes_of(std::span<const int64_t> shape, DataType type) {
  const int64_t count = element_count(shape, type);
  if (count < 0) fail<RunError>("a tensor of shape {} is too large", to_string(shape));
  return count * size_of(type);
}

}  // namespace

int64_t Slot::size_in_bytes() const { return bytes_of(shape, type); }

void Slot::grow(int64_t bytes, Device& device) {
  int64_t size = owner ? std::max(bytes, capacity + capacity / 2) : bytes;
  borrow(nullptr);
  try {
    owner = device.allocate(size);
  } catch (const RunError&) {  // The spare room alone must not fail a run.
    size = bytes;
    owner = device.allocate(size);
  }
  capacity = size;
  data = owner.get();
}

void Slot::trim() {
  constexpr int64_t negligible = 1 << 20;
  if (capacity > 4 * peak + negligible) borrow(nullptr);
  peak = 0;
}

void Slot::from_tensor(const Tensor& tensor, Device& device, Stream& stream) {
  type = tensor.type();
  shape = tensor.shape();
  const auto* elements = static_cast<const std::byte*>(tensor.data());
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(elements) % size_of(type) == 0;
  const bool is_there = tensor.gpu() == device.gpu();
  if (is_aligned && is_there) return borrow(tensor.data());
  claim(tensor.size_in_bytes(), device);
  if (is_there) return stream.copy(data, elements, tensor.size_in_bytes());
  stream.write(data, elements, tensor.size_in_bytes());
  mirror = elements;
}

Tensor Slot::to_tensor(Device& device) {
  Tensor tensor(type, shape, data, device.lend(std::move(owner)), device.gpu());
  borrow(nullptr);
  return tensor;
}

Tensor Slot::to_host(Device& device, Stream& stream) {
  if (device.shares_host_memory()) return to_tensor(device);
  const Memory memory = device.host_allocator().allocate(size_in_bytes());
  stream.read(memory.get(), data, size_in_bytes());
  return {type, shape, memory.get(), memory};
}

void Slot::read(void* host, int64_t offset, int64_t bytes, Stream& stream) const {
  if (mirror == nullptr) return stream.read(host, data + offset, bytes);
  std::copy_n(mirror + offset, bytes, static_cast<std::byte*>(host));
}

void Slot::own(Device& device, Stream& stream) {
  mirror = nullptr;
  if (!owner) pad(-1, 0, device, stream);
}

void Slot::assign(const Slot& source, Device& device, Stream& stream) {
  claim(source.size_in_bytes(), device);
  padded_axis = -1;
  copy_value(source, stream);
}

void Slot::pad(int axis, int64_t positions, Device& device, Stream& stream) {
  if (padded_axis >= 0 && axis >= 0 && padded_axis != axis) pad(-1, 0, device, stream);
  std::vector<int64_t> padded = shape;
  if (axis >= 0) padded[axis] = positions;
  Slot moved;
  moved.claim(bytes_of(padded, type), device);
  moved.padded_axis = axis;
  moved.room = positions;
  moved.copy_value(*this, stream);
  *this = std::move(moved);
}

/// At most one axis is padded between the two.
void Slot::copy_value(const Slot& source, Stream& stream) {
  type = source.type;
  shape = source.shape;
  const int64_t bytes = size_in_bytes();
  const int axis = std::max(padded_axis, source.padded_axis);
  if (axis < 0 || bytes == 0) return stream.copy(data, source.data, bytes);
  const int64_t position = bytes_of(std::span(shape).subspan(axis + 1), type);
  const int64_t row = position * shape[axis];
  const auto pitch = [&](const Slot& slot) { return slot.padded_axis >= 0 ? slot.room * position : row; };
  stream.copy_rows(data, pitch(*this), source.data, pitch(source), row, bytes / row);
}

}  // namespace supple::runtime
