#pragma once

#include "cpu/matrix/support.hpp"

namespace supple::testing {

using Windows = std::vector<math::Window>;

inline math::Window window(int64_t input, int64_t size, int64_t stride = 1, int64_t dilation = 1,
                           int64_t before = 0, int64_t after = 0) {
  const int64_t output = (input + before + after - (size - 1) * dilation - 1) / stride + 1;
  return {input, output, size, stride, dilation, before, after};
}

/// One that keeps the size, but for its stride.
inline math::Window same(int64_t input, int64_t size, int64_t stride = 1) {
  return window(input, size, stride, 1, size / 2, (size - 1) / 2);
}

inline Windows random_windows(std::minstd_rand& random) {
  const auto up_to = [&](int64_t most) { return static_cast<int64_t>(random() % (most + 1)); };
  Windows windows(1 + up_to(2));
  for (math::Window& axis : windows) {
    const int64_t size = 1 + up_to(2), stride = 1 + up_to(1), dilation = 1 + up_to(1), before = up_to(3),
                  after = up_to(2);
    const int64_t shortest = std::max<int64_t>((size - 1) * dilation + 1 - before - after, 1);
    axis = window(shortest + up_to(windows.size() == 3 ? 2 : 9), size, stride, dilation, before, after);
  }
  return windows;
}

inline int64_t count_of(const Windows& windows, int64_t math::Window::*member) {
  int64_t count = 1;
  for (const math::Window& axis : windows) count *= axis.*member;
  return count;
}

/// What one tap of one output reads.
struct Reach {
  int64_t input = 0;  ///< Over the whole batch.
  bool inside = true;
  bool within_padding = true;
};

inline Reach reach(const Windows& windows, int64_t output, int64_t tap) {
  Reach result;
  int64_t pitch = 1;
  for (auto axis = windows.rbegin(); axis != windows.rend(); ++axis) {
    const int64_t at =
        output % axis->output * axis->stride + tap % axis->size * axis->dilation - axis->pad_before;
    result.input += at * pitch;
    result.inside &= 0 <= at && at < axis->input;
    result.within_padding &= at < axis->input + axis->pad_after;
    output /= axis->output, tap /= axis->size, pitch *= axis->input;
  }
  result.input += output * pitch;
  return result;
}

}  // namespace supple::testing
