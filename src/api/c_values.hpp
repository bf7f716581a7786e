#pragma once

// Text and tensors, between C and C++.

#include <supple/supple.h>
#include <supple/run.hpp>
#include <supple/signature.hpp>

#include "base/error.hpp"

namespace supple::api {

/// What a pointer from the caller leads to. Throws `InputError` if it is null.
template <class T>
T& given(T* pointer, const char* name) {
  require<InputError>(pointer != nullptr, "{} is null", name);
  return *pointer;
}

template <class T>
std::span<const T> given_list(const T* items, std::size_t count, const char* name) {
  return {count > 0 ? &given(items, name) : nullptr, count};
}

std::vector<std::string> from_c(const supple_texts& texts);
/// Views, but for strings.
NamedTensors from_c(const supple_tensors& tensors);

/// These two own all that they point to.
class OwnedTexts : public supple_texts {
 public:
  explicit OwnedTexts(std::vector<std::string> texts);
  OwnedTexts(const OwnedTexts&) = delete;
  OwnedTexts& operator=(const OwnedTexts&) = delete;

 private:
  std::vector<std::string> texts_;
  std::vector<const char*> pointers_;
};

class OwnedTensors : public supple_tensors {
 public:
  explicit OwnedTensors(NamedTensors tensors);
  /// Those must outlive this.
  explicit OwnedTensors(const std::vector<TensorInfo>& declared);
  OwnedTensors(const OwnedTensors&) = delete;
  OwnedTensors& operator=(const OwnedTensors&) = delete;

 private:
  NamedTensors tensors_;
  std::vector<supple_named_tensor> described_;
  std::vector<Tensor::Shape> shapes_;
  std::vector<std::unique_ptr<OwnedTexts>> texts_;
};

}  // namespace supple::api
