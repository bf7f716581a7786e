#pragma once

#include <string>
#include <vector>

#include <supple/tensor.hpp>

#pragma GCC visibility push(default)
namespace supple {

/// The devices that work here: "cpu", then "cuda:0" and so on.
std::vector<std::string> devices();

/// The most that a processor can do.
struct Limits {
  double operations_per_second = 0;  ///< In float32.
  double bytes_per_second = 0;       ///< From memory.
  std::int64_t cache_bytes = 0;      ///< Of the largest.
  /// By the processor's dot-product instructions; 0 if it has none that Supple uses.
  double bfloat16_operations_per_second = 0;
  double int8_operations_per_second = 0;
};

/// Takes about a second, and half a gigabyte meanwhile. 0 threads means as many as the process may use.
Limits measure_cpu_limits(int threads = 0);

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
