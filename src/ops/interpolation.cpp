#include "ops/interpolation.hpp"

namespace supple::ops {

using namespace ir;

namespace {

/// Sums over the taps of the axes that have no `indices` yet.
Value sum_taps(Value x, const std::vector<std::vector<Tap>>& taps, Values indices, const Shape& shape) {
  if (indices.size() == taps.size()) {
    Axes sources = axis_range(0, x.rank() - static_cast<int>(taps.size()));
    sources.resize(x.rank(), Gather::indexed);
    return gather(x, sources, indices, shape);
  }
  Value sum;
  for (const Tap& tap : taps[indices.size()]) {
    indices.push_back(tap.index);
    Value term = sum_taps(x, taps, indices, shape);
    indices.pop_back();
    if (tap.weight) term = term * cast(tap.weight, x.type());
    if (tap.inside) term = where(tap.inside, term, 0);
    sum = sum ? sum + term : term;
  }
  return sum;
}

}  // namespace

Value sample(Value x, const std::vector<std::vector<Tap>>& taps, const Shape& shape) {
  constexpr std::size_t most = 1024;  // A point's samples grow exponentially with its axes.
  for (std::size_t samples = 1; const auto& along_axis : taps) {
    samples *= along_axis.size();
    require<UnsupportedError>(samples <= most, "more than {} samples for each point", most);
  }
  return sum_taps(x, taps, {}, shape);
}

}  // namespace supple::ops
