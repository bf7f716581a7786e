#pragma once

// Strings, sequences and maps. Each is a `Tensor` whose elements are handles, and whose owner keeps what they
// lead to. `Tensor::clone` copies that too.

#include <cstring>
#include <string_view>

#include <supple/tensor.hpp>

#pragma GCC visibility push(default)
namespace supple {

/// An element of a tensor of strings, which is good while that tensor lives.
class String {
 public:
  /// The empty string.
  String() = default;

  /// The bytes, which ONNX takes as UTF-8.
  std::string_view view() const {
    std::size_t size = 0;
    if (record_ == nullptr) return "";
    std::memcpy(&size, record_, sizeof size);
    return {record_ + sizeof size, size};
  }
  operator std::string_view() const { return view(); }  // NOLINT(google-explicit-constructor)

 private:
  friend class ObjectStore;
  const char* record_ = nullptr;  // The size, then the bytes.
};

/// A tensor with copies of the strings. `values<String>()` reads them.
Tensor make_strings(const std::vector<std::string_view>& strings, Tensor::Shape shape);

/// Likewise, from a range of `std::string` or the like.
template <std::ranges::forward_range Range>
Tensor make_strings(const Range& strings, Tensor::Shape shape) {
  return make_strings(std::vector<std::string_view>(std::ranges::begin(strings), std::ranges::end(strings)),
                      std::move(shape));
}

/// A sequence of tensors of one type and any shapes, or of maps. It shares their elements.
Tensor make_sequence(std::vector<Tensor> items);

/// A map from a vector of keys, which are integers or strings, to a vector of as many values.
Tensor make_map(Tensor keys, Tensor values);

/// The tensors of a sequence, or the keys and then the values of a map. Throws `InputError` for other types.
std::vector<Tensor> items_of(const Tensor& container);

/// For a custom operator's `run` function, on its own thread: a copy of `tensor` that lives until the model's
/// run ends, so that its handles may be written to an output. Those of its inputs are good only inside that
/// function.
Tensor keep_for_run(const Tensor& tensor);

}  // namespace supple
#pragma GCC visibility pop
