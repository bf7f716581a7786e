#pragma once

#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <vector>

#include <supple/data_type.hpp>

#pragma GCC visibility push(default)
namespace supple {

/// A dense, row-major array in the memory of the host or of a GPU. Copies share their elements.
class Tensor {
 public:
  using Shape = std::vector<std::int64_t>;

  /// In place of a GPU's number.
  static constexpr int host = -1;

  /// No tensor: false in a condition.
  Tensor() = default;

  /// Allocates a tensor whose elements are not yet set.
  Tensor(DataType type, Shape shape);

  /// Takes elements that stay valid while `owner` lives, or that the caller keeps valid if there is none.
  Tensor(DataType type, Shape shape, void* data, std::shared_ptr<const void> owner = nullptr, int gpu = host);

  /// Borrows the elements of a vector, array or span, which must outlive the tensor.
  template <std::ranges::contiguous_range Range>
  static Tensor view(const Range& values, Shape shape) {
    using Element = std::ranges::range_value_t<Range>;
    Tensor tensor(data_type_of<Element>, std::move(shape), const_cast<Element*>(std::ranges::data(values)));
    tensor.expect_size(static_cast<std::int64_t>(std::ranges::size(values)));
    return tensor;
  }

  explicit operator bool() const { return size_ >= 0; }
  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  std::int64_t size() const { return size_; }
  std::int64_t size_in_bytes() const { return size_ * size_of(type_); }
  void* data() const { return data_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }
  int gpu() const { return gpu_; }
  bool is_on_host() const { return gpu_ == host; }

  /// The elements, which must have type `T` and be on the host.
  template <class T>
  std::span<T> values() const {
    expect_type(data_type_of<T>);
    return {static_cast<T*>(data_), static_cast<std::size_t>(size_)};
  }

  /// A tensor with its own copy of the elements, which must be on the host. See also `to_device`.
  Tensor clone() const;

 private:
  void expect_size(std::int64_t size) const;
  void expect_type(DataType type) const;

  DataType type_ = DataType::float32;
  int gpu_ = host;
  Shape shape_;
  std::int64_t size_ = -1;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace supple
#pragma GCC visibility pop
