#pragma once

#include <optional>

#include "ir/operations.hpp"

namespace supple::ir {

/// The axes of two shapes that hold the same elements when one is reshaped to the other.
struct AxisGroup {
  Axes from;
  Axes to;
};

/// The smallest such groups, without axes of size 1; nothing if they cannot be proved.
std::optional<std::vector<AxisGroup>> group_axes(const Shape& from, const Shape& to);

}  // namespace supple::ir
