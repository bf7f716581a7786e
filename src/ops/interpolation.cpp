#include "ops/interpolation.hpp"

#include <utility>

namespace supple::ops {

using namespace ir;

namespace {

/// For every choice of one tap along each axis: a tap on those axes taken as one, of `extents`.
std::vector<Tap> flattened(const std::vector<std::vector<Tap>>& taps, const Shape& extents) {
  constexpr std::size_t most = 1024;  // A point's samples grow exponentially with its axes.
  std::vector<Tap> choices = taps[0];
  for (std::size_t axis = 1; axis < taps.size(); ++axis) {
    require<UnsupportedError>(choices.size() * taps[axis].size() <= most,
                              "more than {} samples for each point", most);
    for (const Tap& before : std::exchange(choices, {})) {
      for (const Tap& tap : taps[axis]) {
        choices.push_back({before.index * number(tap.index.module(), extents[axis]) + tap.index,
                           tap.weight ? before.weight * tap.weight : Value(),
                           tap.inside ? before.inside & tap.inside : Value()});
      }
    }
  }
  return choices;
}

}  // namespace

Value sample(Value x, const std::vector<std::vector<Tap>>& taps, const Shape& shape) {
  const int channel_axis = x.rank() - static_cast<int>(taps.size()) - 1;
  const std::vector<Tap> choices = flattened(taps, sizes(x, channel_axis + 1));
  x = flatten_from(x, channel_axis + 1);
  if (const Tap& only = choices[0]; !only.weight) {
    Axes sources = axis_range(0, x.rank());
    sources.back() = Gather::indexed;
    const Value picked = gather(x, sources, {only.index}, shape);
    return only.inside ? where(only.inside, picked, 0) : picked;
  }

  Shape points = shape;
  points[channel_axis] = 1;
  const Dim groups = product(sizes(x, 0, channel_axis));
  const Dim count = product(std::span(shape).subspan(channel_axis + 1));
  const auto as_row = [&](Value each) { return reshape(expand(each, points), {groups, 1, count}); };
  Values indices;
  Values weights;
  for (const Tap& tap : choices) {
    indices.push_back(as_row(tap.inside ? where(tap.inside, tap.index, -1) : tap.index));
    weights.push_back(as_row(cast(tap.weight, x.type())));
  }
  const Value lines = reshape(x, {groups, x.size(channel_axis), x.size(-1)});
  return reshape(blend(lines, 2, concat(indices, 1), concat(weights, 1)), shape);
}

}  // namespace supple::ops
