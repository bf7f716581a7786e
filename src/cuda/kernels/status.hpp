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

struct SettledResult {
  math::Origin origin;
  std::uint32_t watch;
  math::Evidence source;
};

/// A `SettledResult` follows for each result, those that are scanned last. Then come a view of each, and one
/// of each operand.
struct SettleArguments {
  std::int32_t results;
  std::int32_t operands;
  std::uint32_t constant_kinds;
  std::uint32_t ends_findings;  ///< Whether no later step judges a kernel's own sums.
};

/// The kinds found in each of a step's results share a word.
inline constexpr int bits_per_result = 4;
inline constexpr int most_results = 32 / bits_per_result;

}  // namespace supple::cuda
