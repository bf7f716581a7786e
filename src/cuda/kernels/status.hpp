#pragma once

// The arguments of the kernels of the float status. See math/kernels.hpp for what they do.

#include "cuda/kernels/run.hpp"
#include "math/kernels.hpp"

namespace supple::cuda {

/// A `ViewAxis` follows for each axis, the innermost first.
struct FloatView {
  math::Address address;
  int64_t elements;
  int64_t rank;
};

struct ViewAxis {
  Divisor size;
  int64_t stride;
};

/// Judges one of a kernel's results. A view of that follows, and then one of each operand.
struct SettleArguments {
  math::Origin origin;
  std::uint32_t watch;  ///< 0 if there is no result, only findings.
  std::uint32_t constant_kinds;
  std::int32_t operands;
  math::Evidence source;
  bool ends_findings;  ///< Whether the tape's findings are recorded next, before what the kernel stored.
};

}  // namespace supple::cuda
