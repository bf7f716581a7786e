#include "lower/layout.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace supple::lower {
namespace {

/// A stride's magnitude if every unknown size were some middling number.
double typical(Dim dim) {
  if (const auto value = dim.constant()) return std::abs(static_cast<double>(*value));
  double sum = 0;
  for (const ir::Term& term : dim.polynomial()->terms) {
    double part = std::abs(static_cast<double>(term.coefficient));
    for (const ir::Atom* factor : term.factors)
      part *= std::clamp(static_cast<double>(factor->range.high), 1., 100.);
    sum += part;
  }
  return sum;
}

}  // namespace

Axes row_major(int rank) {
  Axes order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Axes channels_last(int rank) {
  Axes order = row_major(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Axes memory_order(const Layout& layout) {
  // An axis whose stride says nothing keeps its place.
  Axes places;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.sizes[axis] != 1 && layout.strides[axis] != 0) places.push_back(axis);
  }
  Axes sorted = places;
  std::ranges::stable_sort(sorted, std::greater(), [&](int axis) { return typical(layout.strides[axis]); });
  Axes order = row_major(layout.rank());
  for (std::size_t i = 0; i < places.size(); ++i) order[places[i]] = sorted[i];
  return order;
}

Shape dense_strides(const Shape& sizes, const Axes& order) {
  Shape strides(sizes.size());
  if (product(sizes) == 0) return strides;
  Dim stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride = stride * sizes[*axis];
  }
  return strides;
}

bool is_dense(const Layout& layout, const Axes& order) {
  if (product(layout.sizes) == 0) return true;
  const Shape strides = dense_strides(layout.sizes, order);
  return std::ranges::all_of(
      order, [&](int axis) { return layout.sizes[axis] == 1 || layout.strides[axis] == strides[axis]; });
}

Shape permuted(const Shape& values, const Axes& order) {
  Shape result;
  for (const int axis : order) result.push_back(values[axis]);
  return result;
}

Layout transposed(Layout layout, const Axes& order) {
  layout.sizes = permuted(layout.sizes, order);
  layout.strides = permuted(layout.strides, order);
  return layout;
}

Layout sliced(Layout layout, int axis, Dim start, Dim count, int64_t step) {
  layout.offset = layout.offset + start * layout.strides[axis];
  layout.sizes[axis] = count;
  layout.strides[axis] = layout.strides[axis] * step;
  return layout;
}

Layout expanded(const Layout& layout, const Shape& sizes) {
  Layout result{layout.buffer, layout.type, sizes, Shape(sizes.size()), layout.offset};
  for (int axis = 0; axis < layout.rank(); ++axis) {
    const int target = axis + result.rank() - layout.rank();
    const Dim size = layout.sizes[axis];
    const Dim moves = size == sizes[target] && size != 1 ? 1 : not_equal(size, 1);
    result.strides[target] = layout.strides[axis] * moves;
  }
  return result;
}

std::optional<Layout> reshaped(const Layout& layout, const Shape& sizes) {
  Layout result{layout.buffer, layout.type, sizes, Shape(sizes.size()), layout.offset};
  if (product(sizes) == 0 || product(layout.sizes) == 0) return result;

  // Each run of evenly spaced elements must become a whole number of the new axes.
  const Walk runs = coalesced({layout.sizes, {layout.strides}});
  std::size_t run = runs.sizes.size() - 1;
  Dim covered = 1;
  for (std::size_t axis = sizes.size(); axis-- > 0;) {
    result.strides[axis] = runs.strides[0][run] * covered;
    covered = covered * sizes[axis];
    if (run > 0 && covered == runs.sizes[run]) {
      --run;
      covered = 1;
    }
  }
  return run == 0 ? std::optional(result) : std::nullopt;
}

Walk coalesced(const Walk& walk) {
  Walk result{{}, std::vector<Shape>(walk.strides.size())};
  for (std::size_t axis = 0; axis < walk.sizes.size(); ++axis) {
    const Dim size = walk.sizes[axis];
    if (size == 1) continue;
    bool merges = !result.sizes.empty();
    for (std::size_t i = 0; i < walk.strides.size(); ++i) {
      merges = merges && result.strides[i].back() == walk.strides[i][axis] * size;
    }
    if (!merges) {
      result.sizes.emplace_back(1);
      for (Shape& strides : result.strides) strides.emplace_back();
    }
    result.sizes.back() = result.sizes.back() * size;
    for (std::size_t i = 0; i < walk.strides.size(); ++i) result.strides[i].back() = walk.strides[i][axis];
  }
  if (result.sizes.empty()) return {{1}, std::vector<Shape>(walk.strides.size(), Shape{0})};
  return result;
}

}  // namespace supple::lower
