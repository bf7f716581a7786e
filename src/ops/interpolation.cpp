#include "ops/interpolation.hpp"

namespace supple::ops {

using namespace ir;

namespace {

/// A point's samples grow exponentially with its axes.
constexpr int64_t most_samples = 1024;

/// Keeps an index negative, whatever the other axes add to it.
constexpr int64_t outside = -(int64_t{1} << 58);

/// For one sample along each of the axes from `first` on.
Value pick(Value x, int first, const std::vector<Taps>& axes, const Shape& shape) {
  Value index = axes[0].index;
  Value inside = axes[0].inside;
  for (int axis = 1; axis < std::ssize(axes); ++axis) {
    index = index * number(x.module(), x.size(first + axis)) + axes[axis].index;
    if (inside) inside = inside & axes[axis].inside;
  }
  Axes sources = axis_range(0, first + 1);
  sources.back() = Gather::indexed;
  const Value picked = gather(flatten_from(x, first), sources, {index}, shape);
  return inside ? where(inside, picked, 0) : picked;
}

}  // namespace

Value sample(Value x, const std::vector<Taps>& axes, const Shape& shape) {
  const int first = x.rank() - static_cast<int>(axes.size());
  if (!axes[0].weight) return pick(x, first, axes, shape);

  Module& module = x.module();
  const int channel_axis = first - 1;
  const Dim groups = product(sizes(x, 0, channel_axis));
  const Dim count = product(std::span(shape).subspan(first));
  // Each is `[groups, choices, count]`. Broadcasting makes all the choices at once, where the blend reads
  // them.
  Value indices;
  Value weights;
  for (int axis = first; const Taps& taps : axes) {
    Shape points = shape;
    points[channel_axis] = taps.weight.size(channel_axis);
    const auto as_rows = [&](Value each) {
      return reshape(expand(each, points), {groups, points[channel_axis], count});
    };
    Value index = taps.index;
    if (++axis < x.rank()) index = index * number(module, product(sizes(x, axis)));
    if (taps.inside) index = where(taps.inside, index, number(module, outside));
    index = as_rows(index);
    const Value weight = as_rows(taps.weight);
    if (!indices) {
      indices = index, weights = weight;
      continue;
    }
    const Shape choices{groups, indices.size(1) * index.size(1), count};
    require<UnsupportedError>(*choices[1].constant() <= most_samples, "more than {} samples for each point",
                              most_samples);
    indices = reshape(unsqueeze(indices, 2) + unsqueeze(index, 1), choices);
    weights = reshape(unsqueeze(weights, 2) * unsqueeze(weight, 1), choices);
  }
  if (axes[0].inside) indices = apply(Formula::Max, indices, -1);  // As the gradient's gather needs.
  const Value lines = reshape(x, {groups, x.size(channel_axis), product(sizes(x, first))});
  return reshape(blend(lines, 2, indices, cast(weights, x.type())), shape);
}

}  // namespace supple::ops
