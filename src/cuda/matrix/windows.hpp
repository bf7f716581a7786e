#pragma once

#include "cuda/matrix/views.hpp"
#include "math/kernels.hpp"

namespace supple::cuda {

/// Windows on a dense channels-last input.
struct Windows {
  math::Array<math::Window> axes;
  int64_t input_channels = 0;

  Sizes each(int64_t math::Window::*member) const;
  int64_t count(int64_t math::Window::*member) const { return product_of(each(member)); }

  std::string describe() const;

  /// Lays out a `Sliding`.
  void append_to(Steps& steps, int64_t channels) const;
};

/// A function of kernels/windows.cuh.
class WindowKernel {
 public:
  /// `call` ends where the function takes the count, the axes and the last taps, and `ending` comes after
  /// those.
  WindowKernel(const std::string& call, const std::string& ending, std::string definitions, DataType input,
               int64_t channels, math::Array<math::Window> axes, Device& device);

  /// It fills in the arguments' `packs`. The output has `channels`.
  void launch(WindowArguments arguments, const Windows& windows, int64_t batch, math::Address output,
              int64_t channels, Steps& steps) const;

 private:
  int count_;
  SharedFunction function_;
};

}  // namespace supple::cuda
