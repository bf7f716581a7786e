#pragma once

#include <string>

namespace supple {

/// What has gone wrong with floats since the status was last cleared.
struct FloatStatus {
  bool overflow = false;  ///< Finite operands gave an infinity, by arithmetic or by narrowing.
  bool invalid = false;   ///< Operands that were not NaN gave a NaN.
  bool divide_by_zero =
      false;  ///< A finite number other than zero was divided by zero, or zero's logarithm taken.

  /// Only in the debug status: the name of the first node at fault, or of the input or weight that held a NaN
  /// before that. Empty if there is none.
  std::string node;
  /// The same as messages show it: `Exp "node"`, `input "x"` or `weight "w"`.
  std::string label;

  explicit operator bool() const { return overflow || invalid || divide_by_zero; }
};

}  // namespace supple
