#pragma once

#include <mutex>

#include "cpu/matrix/panels.hpp"

namespace supple::cpu {

/// One row takes as long as reading the weights does. Where many of its elements are zero, as after a Relu,
/// the weights that they meet need not be read.
class SparseRow {
 public:
  /// Scratch for `steps_of`, unless this shape would not gain.
  static math::Address plan(std::span<const Panel> panels, int64_t rows, int64_t depth,
                            runtime::Binder& binder);

  /// What `Left::steps` should be. The panels are the same each time.
  std::optional<Left::Steps> steps_of(const float* row, int64_t depth, std::span<const Panel> panels,
                                      const Tiles& tiles, std::int32_t* scratch) const;

 private:
  // Zero times an infinity is NaN. Most weights never meet such a row, so the first one has them checked.
  mutable std::once_flag checked_;
  mutable bool is_finite_ = false;
};

}  // namespace supple::cpu
