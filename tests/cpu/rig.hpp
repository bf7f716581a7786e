#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "cpu/device.hpp"

namespace supple::testing {

/// The array that views a vector.
template <class T>
math::Array<T> array(const std::vector<T>& values) {
  return {values.data(), std::ssize(values)};
}

/// The address of host memory.
inline math::Address address(const void* data) {
  return {reinterpret_cast<std::intptr_t>(data), runtime::weights_base};
}

/// Runs one kernel of the CPU device, with no program around it.
class Rig final : runtime::Binder {
 public:
  explicit Rig(int threads = 2) : device_(threads, Allocator()), stream_(device_.make_stream()) {
    stream_->set_bases(bases_);
  }

  template <class Parameters>
  void bind(const Parameters& parameters) {
    kernel_ = device_.kernels().prepare(Parameters::name, &parameters);
    bound_ = kernel_->bind(&parameters, *this);
  }

  void launch() { bound_.launch(bound_.args, *stream_); }

  template <class Parameters>
  void run(const Parameters& parameters) {
    bind(parameters);
    launch();
  }

  cpu::Device& device() { return device_; }

 private:
  math::Address scratch(int64_t bytes) override { return address(allocate(bytes)); }
  void* allocate(int64_t bytes) override { return blocks_.emplace_back(device_.allocate(bytes)).get(); }

  cpu::Device device_;
  std::unique_ptr<runtime::Stream> stream_;
  std::byte* bases_[runtime::first_slot] = {};
  std::vector<Memory> blocks_;
  std::unique_ptr<runtime::Kernel> kernel_;
  runtime::BoundKernel bound_;
};

}  // namespace supple::testing
