#pragma once

#include <string>
#include <vector>

#include <supple/tensor.hpp>

#pragma GCC visibility push(default)
namespace supple {

/// The devices that work here: "cpu", then "cuda:0" and so on.
std::vector<std::string> devices();

/// Where a tensor's elements are, as one of `devices()`.
std::string device_of(const Tensor& tensor);

// These two first wait for the work on a CUDA `stream`, or the default one, and return when the copy is
// complete.

/// A copy of a tensor on one of `devices()`.
Tensor to_device(const Tensor& tensor, const std::string& device, void* stream = nullptr);

/// Copies between two tensors of one type and shape, on the host or one GPU.
void copy(const Tensor& source, const Tensor& target, void* stream = nullptr);

}  // namespace supple
#pragma GCC visibility pop
