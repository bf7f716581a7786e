#pragma once

#include <cstddef>

#include <supple/data_type.hpp>

#include "cpu/matrix/range.hpp"

namespace supple::cpu {

/// `c = a * b` in float64 or an integer type, which wraps around. Strides are in elements.
struct PlainProduct {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  const std::byte* a = nullptr;
  int64_t a_row_stride = 0;
  const std::byte* b = nullptr;
  int64_t b_row_stride = 0;
  int64_t b_column_stride = 0;
  std::byte* c = nullptr;
  int64_t c_row_stride = 0;
};

using MultiplyPlain = void (*)(const PlainProduct& product);

/// For the instruction set in use; null for float32.
MultiplyPlain plain_multiplier(DataType type);

}  // namespace supple::cpu
