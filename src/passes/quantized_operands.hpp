#pragma once

// Finds the two sides of a quantized product, in a graph whose Maps are still one formula each.

#include <optional>

#include "ops/quantized/steps.hpp"

namespace supple::passes {

/// `(steps - zero_point) * scale`, where the steps have at most 8 bits and the result's shape. The factors
/// are as the arithmetic takes them, and either may be null.
std::optional<ops::Quantized> match_dequantized(ir::Value value);

/// The bytes that `value` is the `ops::flip_sign` of, or null.
ir::Value unflipped(ir::Value value);

/// The left side as an integer product takes it.
struct Activations {
  ir::Value input;  ///< uint8, or the float32 that is quantized dynamically.
  int zero_point = 0;
  ir::Value scale;  ///< Null, or one element.
};

std::optional<Activations> match_activations(ir::Value value);

/// Whether `scale` is the one that dynamic quantization finds for `input`.
bool is_dynamic_scale(ir::Value scale, ir::Value input);

/// The right side, laid out as `ir::QuantizedProduct` takes it.
struct Weights {
  ops::Quantized parts;
  int bits = 8;
  std::int64_t block = 0;  ///< The depth that each scale serves.
};

/// Says whether a value of the graph as it was will become a constant.
using IsFoldable = std::function<bool(ir::Value)>;

/// For the b of a MatMul, or with `slides` the filter of a Conv.
std::optional<Weights> match_weights(ir::Value value, bool slides, const IsFoldable& is_foldable);

}  // namespace supple::passes
