#include "ir/axis_groups.hpp"

namespace supple::ir {

std::optional<std::vector<AxisGroup>> group_axes(const Shape& from, const Shape& to) {
  struct Cursor {
    const Shape& shape;
    int next = 0;

    bool at_end() {
      while (next < std::ssize(shape) && shape[next] == 1) ++next;
      return next == std::ssize(shape);
    }
    Dim take(Axes& axes) { return shape[axes.emplace_back(next++)]; }
  };
  Cursor source{from};
  Cursor target{to};
  std::vector<AxisGroup> groups;
  while (!source.at_end() && !target.at_end()) {
    AxisGroup& group = groups.emplace_back();
    Dim source_count = source.take(group.from);
    Dim target_count = target.take(group.to);
    while (source_count != target_count) {
      if (source_count == 0 || target_count == 0) return std::nullopt;
      if (!source.at_end() && (target.at_end() || divide_exactly(target_count, source_count))) {
        source_count = source_count * source.take(group.from);
      } else if (!target.at_end()) {
        target_count = target_count * target.take(group.to);
      } else {
        return std::nullopt;
      }
    }
  }
  if (!source.at_end() || !target.at_end()) return std::nullopt;
  return groups;
}

}  // namespace supple::ir
