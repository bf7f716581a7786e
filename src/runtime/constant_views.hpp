#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "base/weight.hpp"
#include "math/kernels.hpp"

namespace supple::runtime {

/// Whether the view names each element of its weight once, so that a packed form can be the only copy.
inline bool covers_weight(const math::ConstantView& view) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (int64_t axis = 0; axis < view.sizes.size; ++axis) {
    if (view.sizes[axis] != 1) axes.emplace_back(view.strides[axis], view.sizes[axis]);
  }
  std::ranges::sort(axes);
  int64_t count = 1;
  for (const auto& [stride, size] : axes) {
    if (stride != count) return false;
    count *= size;
  }
  return view.offset == 0 && count * size_of(view.type) == view.weight->size_in_bytes();
}

}  // namespace supple::runtime
