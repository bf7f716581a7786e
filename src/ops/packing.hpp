#pragma once

#include "ops/common.hpp"

namespace supple::ops {

/// How small unsigned codes lie in words of uint8 or uint32: as the digits of groups, whose bits follow one
/// another with no gap, the lowest first.
class Packing {
 public:
  /// Reads `bits`, or `radix` and `group_size`.
  explicit Packing(Attributes& attributes);

  ir::Value pack(ir::Value codes, int axis, DataType word) const;
  /// `count` uint8 codes along `axis`, which must have just the words for them.
  ir::Value unpack(ir::Value words, int axis, ir::Dim count) const;

 private:
  /// What each digit of a group is worth, as a uint64 vector.
  ir::Value place_values(ir::Module& module) const;

  int64_t radix_;
  int64_t group_size_;
  int64_t group_bits_;
};

}  // namespace supple::ops
