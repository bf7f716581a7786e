#pragma once

// Convolutions that slide a bank of constant filters over one channel.

#include "math/kernels.hpp"

namespace supple::cpu {

/// Whether it is one of those, in float32, with each window a run of the input.
inline bool filters_one_signal(const math::Conv& conv) {
  if (conv.windows.size != 1 || conv.groups != 1 || conv.weights.sizes[1] != 1) return false;
  const math::Window& window = conv.windows[0];
  return conv.weights.type == DataType::float32 && conv.input.type == DataType::float32 &&
         window.dilation == 1 && window.pad_before == 0 && window.pad_after == 0;
}

/// Frames are counted over the whole batch.
inline std::int64_t start_of_frame(const math::Window& window, std::int64_t frame) {
  return frame / window.output * window.input + frame % window.output * window.stride;
}

}  // namespace supple::cpu
