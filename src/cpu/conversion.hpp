#pragma once

#include "cpu/loops.hpp"

namespace supple::cpu {

/// Moves blocks between 16-bit floats in memory and the float32 scratch that a kernel works on.
class Conversion {
 public:
  Conversion() = default;

  /// There is none, and it tests false, between equal types.
  Conversion(DataType from, DataType to);

  explicit operator bool() const { return loop_ != nullptr; }

  /// Columns are adjacent, and the strides of the rows are in elements. The block may be empty.
  void operator()(const void* source, int64_t source_stride, void* target, int64_t target_stride,
                  int64_t rows, int64_t columns) const;

  void operator()(const void* source, void* target, int64_t count) const {
    (*this)(source, 0, target, 0, 1, count);
  }

 private:
  Loop loop_ = nullptr;
  int source_width_ = 0;
  int target_width_ = 0;
};

}  // namespace supple::cpu
