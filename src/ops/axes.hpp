#pragma once

#include "base/error.hpp"

namespace supple::ops {

/// An axis of ONNX, which may count from the end, as a position below `rank`.
inline int resolve_axis(std::int64_t axis, int rank) {
  require<ModelError>(-rank <= axis && axis < rank, "axis {} is out of range for {} dimensions", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace supple::ops
