#pragma once

#include "math/arguments.hpp"

namespace supple::cpu {

/// The strides of a block of rows and columns, in elements.
struct BlockStrides {
  int64_t row = 0;
  int64_t column = 0;
};

/// Copies a block of at least one element between any two layouts that do not overlap.
using BlockCopy = void (*)(const void* source, BlockStrides from, void* target, BlockStrides to, int64_t rows,
                           int64_t columns);

/// For elements of `width` bytes: 1, 2, 4 or 8.
BlockCopy block_copy(int width);

}  // namespace supple::cpu
