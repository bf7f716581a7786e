#pragma once

// Products whose constant weights stay small integers. These kernels are optional: a graph is given them only
// where the device has them, and otherwise keeps the plain arithmetic that they stand for.

#include "math/kernels.hpp"

namespace supple::math {

/// `output[rows, columns] = epilogue(input * weights + bias)`, with dense input and output.
struct QuantizedProduct {
  /// Some columns of the weights, each of which is `(step - zero point) * scale`.
  struct Part {
    ConstantView steps;        ///< `[columns, depth, taps...]`, of int8 or uint8.
    ConstantView scales;       ///< `[columns, blocks]`
    ConstantView zero_points;  ///< Likewise.
  };
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t channels = 0;  ///< The length of the input's last axis.
  Address input;
  Array<Part> weights;  ///< Side by side.
  Address bias;         ///< Optional; one element for each column.
  Epilogue epilogue;    ///< Its operands have the output's two axes.
  Address output;
};

/// Sums products of bytes exactly, in int32. There is one block, and its zero points are int32. An int32 bias
/// is added to the sums, and a float32 one after the scales. With no scales, the output is the sums
/// themselves. The epilogue may end in uint8.
struct IntegerProduct : QuantizedProduct {
  static constexpr const char* name = "integer_product";
  /// That of an input of uint8. An input of float32 is quantized first, as by DynamicQuantizeLinear.
  int zero_point = 0;
  bool takes_scale = false;  ///< Whether the scale that this finds multiplies those of the weights.
  int64_t groups = 1;
  Array<Window> windows;  ///< If there are any, this is laid out as a `Conv`, and pads with the zero point.
};

/// Multiplies float32 by weights that it widens as it goes. The zero points are whole numbers, as bfloat16.
struct BlockProduct : QuantizedProduct {
  static constexpr const char* name = "block_product";
  /// The depth of the input and of a block are multiples of the steps that this many bits hold.
  static constexpr int word_bits = 32;
  static constexpr int64_t fewest_columns = 8;  ///< Of a part.
  int bits = 8;       ///< Of a step: 2, 4 or 8. Along the depth, each byte's lowest bits come first.
  int64_t block = 0;  ///< The depth that each scale serves.
};

}  // namespace supple::math
