#pragma once

#include "ir/build.hpp"

namespace supple::ops {

/// How numbers become 8-bit floats. The floats that are narrower still always saturate.
struct Rounding {
  enum class Mode : std::uint8_t { up, down, nearest };
  bool saturate = true;
  Mode mode = Mode::up;  ///< Only for float8_e8m0fnu.
};

/// As ONNX's Cast, between any two types of tensors.
ir::Value convert(ir::Value x, DataType type, Rounding rounding = {});

}  // namespace supple::ops
