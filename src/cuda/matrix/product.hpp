#pragma once

#include "cuda/matrix/tensor_maps.hpp"
#include "cuda/matrix/windows.hpp"
#include "cuda/tape.hpp"

namespace supple::cuda {

/// The work of a MatMul or a Conv, for one shape. Each view has the batch's axes, of which there is at least
/// one, and then rows and columns.
struct Factors {
  struct Part {
    int64_t columns;
    View b;
  };

  Sizes batch;
  int64_t rows = 0;
  int64_t depth = 0;
  View a;
  std::vector<Part> parts;  ///< Of the right side, which lie side by side.
  View bias;
  std::vector<View> tensors;  ///< The output, and the epilogue's operands.
  /// With any axes, the rows of `a` are windows, whose taps each have `tap_depth` elements.
  Windows windows;
  int64_t tap_depth = 0;
  std::span<const std::byte> next_weights;

  ProductSizes sizes() const;
};

/// The functions that one MatMul or Conv may need, and the choice among them.
class Product {
 public:
  struct Kind {
    ProductTypes types;
    ProductSizes sizes;  ///< As far as they are known.
    Right right;
    int64_t batch_axes;
    int64_t window_axes = 0;
    std::vector<View>
        weights;  ///< Each part of the right side, if that is constant and the same for the batch.
    int64_t left_pitch = math::unknown;
  };

  Product(const Kind& kind, const math::Tape& epilogue, Device& device);

  const TapeCode& tape() const { return tape_; }

  void launch(const Factors& factors, Steps& steps) const;

 private:
  ProductTypes types_;
  TapeCode tape_;
  SharedFunction for_one_row_;
  int one_row_columns_ = 0;  ///< That a block takes.
  bool takes_norm_ = false;
  std::vector<Tiling> tilings_;
  // These have one for each tiling.
  std::vector<SharedFunction> functions_;
  std::vector<std::optional<TensorMaps>> maps_;
};

}  // namespace supple::cuda
