#pragma once

#include <algorithm>

#include "cuda/matrix/views.hpp"
#include "math/kernels.hpp"

namespace supple::cuda {

/// Windows on a dense channels-last input.
struct Windows {
  std::vector<math::Window> axes;
  int64_t input_channels = 0;

  static Windows of(math::Array<math::Window> axes, int64_t input_channels) {
    return {{axes.begin(), axes.end()}, input_channels};
  }

  Sizes each(int64_t math::Window::*member) const {
    Sizes values(axes.size());
    std::ranges::transform(axes, values.begin(), member);
    return values;
  }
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
