#pragma once

// The kernels want operands whose last axis is dense, and fills whole aligned chunks.

#include "cuda/matrix/views.hpp"
#include "math/kernels.hpp"

namespace supple::cuda {

/// A constant on the GPU, in rows that are padded with zeros to `pitch` elements.
class PackedWeights {
 public:
  /// `order` lists the view's axes from the outermost. A weight that already lies so is shared with its other
  /// readers.
  PackedWeights(const math::ConstantView& view, std::span<const int> order, int64_t pitch, Device& device);

  math::Address address() const { return address_; }

 private:
  ConstMemory memory_;
  math::Address address_;
};

/// Does the same at each run, for a tensor that is not constant.
class Padder {
 public:
  Padder(DataType type, int64_t rank, Device& device);

  /// The copy lies in scratch.
  math::Address copy(const View& source, const Sizes& sizes, int64_t pitch, Steps& steps) const;

 private:
  SharedFunction function_;
};

Sizes permuted(std::span<const int64_t> values, std::span<const int> order);

}  // namespace supple::cuda
