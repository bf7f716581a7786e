#pragma once

// Windows that mix few channels or none, and so put channels in the lanes of a vector: pooling, and
// convolutions whose groups are narrower than a vector.

#include "cpu/matrix/epilogue.hpp"
#include "cpu/matrix/panels.hpp"
#include "cpu/matrix/spans.hpp"

namespace supple::cpu {

struct GroupShape {
  int64_t inputs = 0;
  int64_t outputs = 0;

  /// Whether a vector holds several groups' outputs, and the inputs that those read fit in one too.
  bool fits_in(int64_t lanes) const {
    if (outputs == 0 || outputs >= lanes) return false;
    const int64_t groups = lanes % outputs == 0 ? lanes / outputs : (lanes - 2) / outputs + 2;
    return inputs <= outputs && groups * inputs <= lanes;
  }
};

struct Channelwise {
  /// `panel` is packed as if all output channels were one group. Leaves the output's tape to the caller.
  void (*convolve)(const SpanBlock& block, GroupShape group, const Panel& panel, const Output& output);

  /// For at most one panel's channels.
  void (*pool)(const SpanBlock& block, math::Pooling pooling, Range channels, Rows<float> output);

  /// Those of the instruction set in use.
  static const Channelwise& chosen();
};

}  // namespace supple::cpu
