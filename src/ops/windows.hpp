#pragma once

// What convolutions and pools share.

#include "ops/common.hpp"

namespace supple::ops {

using Windows = std::vector<ir::Window>;

enum class AutoPad : std::uint8_t { none, same_upper, same_lower, valid };

/// The attributes that say how a window slides over the spatial axes of `[batch, channels, spatial...]`.
class Sliding {
 public:
  explicit Sliding(Attributes& attributes);

  AutoPad auto_pad() const { return auto_pad_; }
  bool is_same() const { return auto_pad_ == AutoPad::same_upper || auto_pad_ == AutoPad::same_lower; }

  /// The windows with only the padding that `pads` states. Their sizes are those of `filter`, or of
  /// `kernel_shape` if that is null.
  Windows stated(ir::Value x, ir::Value filter) const;
  /// Likewise, with the padding that `auto_pad` asks for.
  Windows over(ir::Value x, ir::Value filter = {}) const;
  /// Shares out padding between the two ends of an axis. An odd one goes first, unless SAME_UPPER is asked
  /// for.
  void share_padding(ir::Window& window, ir::Dim total) const;

 private:
  AutoPad auto_pad_;
  std::vector<int64_t> sizes_;
  std::vector<int64_t> strides_;
  std::vector<int64_t> dilations_;
  std::vector<int64_t> pads_;
};

/// How many positions lie from a window's first tap to its last.
inline ir::Dim reach(const ir::Window& window) { return (window.size - 1) * window.dilation + 1; }

/// With the padding at the end grown so that it holds the last window that rounding up adds.
Windows covering(ir::Value x, Windows windows);

/// The taps of every window, as `[batch, channels, outputs..., taps]`, with `fill` as padding.
/// It is the way for the types that the kernels lack.
ir::Value patches(ir::Value x, const Windows& windows, double fill);

/// A convolution in any type of numbers.
ir::Value convolve(ir::Value x, ir::Value filter, ir::Value bias, int64_t groups, const Windows& windows);

}  // namespace supple::ops
