#pragma once

// Where a value's elements lie. All of this is arithmetic on symbolic strides, so views and changes of memory
// order cost a kernel only where a consumer cannot take them as they are.

#include "ir/operations.hpp"

namespace supple::lower {

using ir::Axes;
using ir::Dim;
using ir::Shape;

struct Layout {
  int buffer = 0;
  DataType type{};
  Shape sizes;
  Shape strides;  ///< In elements, as is `offset`.
  Dim offset = 0;

  int rank() const { return static_cast<int>(sizes.size()); }
};

// An order lists the axes from the outermost in memory to the innermost.

Axes row_major(int rank);
/// For `[batch, channels, spatial...]`.
Axes channels_last(int rank);
/// The order that the layout comes closest to. It guides choices, and no result depends on it.
Axes memory_order(const Layout& layout);

Shape dense_strides(const Shape& sizes, const Axes& order);
/// Whether the elements are certain to be adjacent, in this order.
bool is_dense(const Layout& layout, const Axes& order);

Shape permuted(const Shape& values, const Axes& order);
Layout transposed(Layout layout, const Axes& order);
Layout sliced(Layout layout, int axis, Dim start, Dim count, int64_t step = 1);
/// See `ir::Expand`.
Layout expanded(const Layout& layout, const Shape& sizes);
/// Nothing if the strides cannot express it.
std::optional<Layout> reshaped(const Layout& layout, const Shape& sizes);

/// A nest of loops over several operands.
struct Walk {
  Shape sizes;
  std::vector<Shape> strides;  ///< For each operand.
};

/// The same walk with axes of size 1 dropped, and neighbours merged wherever all operands allow it.
/// At least one axis is left.
Walk coalesced(const Walk& walk);

}  // namespace supple::lower
