#pragma once

#include "ops/common.hpp"

namespace supple::ops {

/// A function of float32 or float64 elements with up to two parameters.
struct Activation {
  struct Parameter {
    const char* name = nullptr;  ///< Null if the function has no such parameter.
    float fallback = 0;
  };

  const char* name;
  int since;  ///< The first opset in which it is an operator; 0 if this table does not make it one.
  Parameter alpha;
  Parameter beta;
  ir::Value (*function)(ir::Value x, double alpha, double beta);
};

/// Ignores case, as the exporters of recurrent layers do. Throws `UnsupportedError` for an unknown name.
const Activation& find_activation(std::string_view name);

}  // namespace supple::ops
