#include <supple/tensor.hpp>

#include <algorithm>

#include "base/error.hpp"
#include "base/memory.hpp"
#include "base/objects.hpp"

namespace supple {

Tensor::Tensor(DataType type, Shape shape) : Tensor(type, std::move(shape), nullptr) {
  Memory memory = Allocator().allocate(size_in_bytes());
  data_ = memory.get();
  if (holds_handles(type)) std::fill_n(memory.get(), size_in_bytes(), std::byte{0});
  owner_ = std::move(memory);
}

Tensor::Tensor(DataType type, Shape shape, void* data, std::shared_ptr<const void> owner, int gpu)
    : type_(type),
      gpu_(gpu),
      shape_(std::move(shape)),
      size_(element_count(shape_, type)),
      data_(data),
      owner_(std::move(owner)) {
  if (size_ < 0) fail<InputError>("no tensor can have the shape {}", to_string(shape_));
}

Tensor Tensor::clone() const {
  if (!*this) return {};
  expect_type(type_);
  if (holds_handles(type_)) return clone_objects(*this);
  Tensor copy(type_, shape_);
  std::copy_n(static_cast<const std::byte*>(data_), size_in_bytes(), static_cast<std::byte*>(copy.data_));
  return copy;
}

void Tensor::expect_size(std::int64_t size) const {
  if (size != size_) fail<InputError>("{} values do not fill the shape {}", size, to_string(shape_));
}

void Tensor::expect_type(DataType type) const {
  require<InputError>(size_ >= 0, "the tensor is null");
  require<InputError>(is_on_host(), "the tensor is on a GPU: copy it with to_device first");
  require<InputError>(type == type_, "the tensor holds {}, not {}", type_, type);
}

}  // namespace supple
