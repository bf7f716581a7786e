#pragma once

#include "cpu/matrix/scratch.hpp"
#include "cpu/matrix/tile.hpp"
#include "cpu/matrix/windows.hpp"

namespace supple::cpu {

/// A convolution's windows as the left side of a product: a table of where their taps lie in the input,
/// which each task fills for its own rows.
class Patches {
 public:
  Patches() = default;
  Patches(const math::Conv& conv, const Windows& windows, runtime::Binder& binder, int threads,
          int64_t most_rows);

  Left gather(const Windows& windows, const float* input, Range rows, const Stream& stream, int thread) const;

 private:
  int64_t channels_ = 0;
  int64_t taps_per_segment_ = 1;
  Left shape_;
  PerThread<const float*> table_;
  PerThread<float> copies_;  // Zeros for the padding, then the segments that lie partly in it.
};

}  // namespace supple::cpu
