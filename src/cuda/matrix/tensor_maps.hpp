#pragma once

#include "cuda/matrix/tilings.hpp"

namespace supple::cuda {

/// What the copy engine needs to know of a streamed product's operands, for one tiling and any shape. See
/// kernels/streamed_product.cuh.
class TensorMaps {
 public:
  /// The weights lie by columns. The left side gets a map if its `left_pitch` is known and fits one.
  TensorMaps(const Tiling& tiling, const ProductSizes& sizes, std::span<const View> weights,
             int64_t left_pitch, Device& device);

  /// These are on the GPU. The left side's is null unless it can be read that way.
  const char* of_part(std::size_t part) const;
  const char* of_left(const View& left) const;
  /// The address from which the left side's map counts.
  const char* origin() const { return origin_; }

 private:
  ConstMemory memory_;
  const char* origin_;
  int64_t left_pitch_ = math::unknown;
};

}  // namespace supple::cuda
