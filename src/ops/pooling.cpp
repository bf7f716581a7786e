#include <algorithm>

#include "ops/windows.hpp"

namespace supple::ops {
namespace {

using namespace ir;
using math::Pooling;

struct PoolAttributes {
  Sliding sliding;
  bool round_up;

  /// The sizes that `auto_pad` gives are the same in both modes of rounding.
  explicit PoolAttributes(Attributes& attributes)
      : sliding(attributes), round_up(attributes.flag("ceil_mode") && sliding.auto_pad() == AutoPad::none) {}

  /// Windows that need no rounding.
  Windows whole(Value x) const { return round_up ? covering(x, sliding.over(x)) : sliding.over(x); }
};

Value combine_taps(Value taps, Reducer reducer) {
  return squeeze(reduce(taps, reducer, {taps.rank() - 1}), taps.rank() - 1);
}

/// The sum of each window of floats, with zeros as padding.
Value window_sums(Value x, const Windows& windows) {
  if (x.type() == DataType::float64) return combine_taps(patches(x, windows, 0), Reducer::sum);
  Dim taps = 1;
  for (const Window& window : windows) taps = taps * window.size;
  return pool(x, Pooling::average_with_padding, windows, false) * number(x.module(), taps, x.type());
}

/// Where in `x`, seen as one vector, the first tap of each window lies that has the value of `greatest`.
Value greatest_positions(Value x, Value greatest, const Windows& windows, bool column_major) {
  Axes order = axis_range(0, x.rank());
  if (column_major) std::reverse(order.begin() + 2, order.end());
  const Value numbered = transpose(reshape(iota(x.module(), x.count()), transpose(x, order).shape()), order);
  const Value places = patches(numbered, windows, -1);
  const Value values = patches(x, windows, 0);
  const int last = x.rank();
  const Value wins = is_equal(values, unsqueeze(greatest, last)) | apply(Formula::IsNaN, values);
  const Value tap = reduce(wins & is_at_most(0, places), Reducer::arg_max, {last});
  return squeeze(gather_along(places, tap, last, tap.shape()), last);
}

Expansion max_pool_operator(Attributes& attributes) {
  const PoolAttributes how(attributes);
  const bool column_major = attributes.flag("storage_order");
  const bool gives_positions = attributes.has_output(1);
  return [=](const Call& call) -> Values {
    const DataType type = call[0].type();
    const bool is_byte = type == DataType::int8 || type == DataType::uint8;
    const Value x = is_byte ? cast(call[0], DataType::float32) : widen_floats(call[0]);
    const Value y = type == DataType::float64
                        ? combine_taps(patches(x, how.whole(x), -infinity), Reducer::max)
                        : pool(x, Pooling::max, how.sliding.over(x), how.round_up);
    if (!gives_positions) return {saturate(y, type)};
    return {saturate(y, type), greatest_positions(x, y, how.whole(x), column_major)};
  };
}

Expansion average_pool_operator(Attributes& attributes) {
  const PoolAttributes how(attributes);
  const bool counts_padding = attributes.flag("count_include_pad");
  return [=](const Call& call) -> Values {
    const Value x = widen_floats(call[0]);
    const Windows stated = how.sliding.over(x);
    if (x.type() == DataType::float32) {
      const Pooling pooling = counts_padding ? Pooling::average_with_padding : Pooling::average;
      return {cast(pool(x, pooling, stated, how.round_up), call[0].type())};
    }
    // The divisors are the same sums over ones, which reach into the stated padding if that counts.
    const Windows windows = how.whole(x);
    Windows over_ones = windows;
    Shape shape = join({{1, 1}, sizes(x, 2)});
    for (std::size_t i = 0; counts_padding && i < windows.size(); ++i) {
      const Dim after = min(stated[i].pad_after, windows[i].pad_after);
      shape[2 + i] = windows[i].pad_before + shape[2 + i] + after;
      over_ones[i].pad_before = 0;
      over_ones[i].pad_after = windows[i].pad_after - after;
    }
    return {window_sums(x, windows) / window_sums(filled(call.module, x.type(), 1, shape), over_ones)};
  };
}

int64_t read_order(Attributes& attributes) {
  const int64_t p = attributes.integer("p", 2);
  require<ModelError>(p > 0, "p must be positive, not {}", p);
  return p;
}

/// The p-norm, given a function that adds up.
Value norm(Value input, int64_t p, const std::function<Value(Value)>& sum) {
  const Value x = widen_floats(input);
  if (p == 2) return cast(apply(Formula::Sqrt, sum(x * x)), input.type());
  const auto power = [&](Value base, double exponent) {
    return p == 1 ? base : ir::apply(Formula::Pow, base, exponent);
  };
  const auto order = static_cast<double>(p);
  return cast(power(sum(power(apply(Formula::Abs, x), order)), 1 / order), input.type());
}

Expansion lp_pool_operator(Attributes& attributes) {
  return [how = PoolAttributes(attributes), p = read_order(attributes)](const Call& call) -> Values {
    return {norm(call[0], p, [&](Value x) { return window_sums(x, how.whole(x)); })};
  };
}

Axes spatial_axes(Value x) {
  require<ModelError>(is_float(x.type()), "floats are needed, not {}", x.type());
  require_rank_at_least(x, 2, "X");
  return axis_range(2, x.rank());
}

Values global_average_pool_operator(const Call& call) { return {mean(call[0], spatial_axes(call[0]))}; }

Values global_max_pool_operator(const Call& call) {
  return {reduce(call[0], Reducer::max, spatial_axes(call[0]))};
}

Expansion global_lp_pool_operator(Attributes& attributes) {
  return [p = read_order(attributes)](const Call& call) -> Values {
    return {norm(call[0], p, [](Value x) { return reduce(x, Reducer::sum, spatial_axes(x)); })};
  };
}

/// Local response normalization pools the squares along the channels.
Expansion lrn_operator(Attributes& attributes) {
  const float alpha = attributes.real("alpha", 1e-4f);
  const float beta = attributes.real("beta", 0.75f);
  const float bias = attributes.real("bias", 1);
  const auto size = attributes.get<int64_t>("size");
  require<ModelError>(size > 0, "size must be positive, not {}", size);
  return [=](const Call& call) -> Values {
    const Value x = widen_floats(call[0]);
    require_rank_at_least(x, 2, "X");
    const Value squares = transpose_matrices(flatten_from(x * x, 2));
    const Value sums = window_sums(squares, {{size, 1, 1, (size - 1) / 2, size / 2}});
    const Value base =
        reshape(transpose_matrices(sums), x.shape()) * (alpha / static_cast<double>(size)) + bias;
    return {cast(x / ir::apply(Formula::Pow, base, beta), call[0].type())};
  };
}

}  // namespace

void add_pooling(Registry& ops) {
  ops.add("MaxPool", {.outputs = 2}, max_pool_operator);
  ops.add("AveragePool", {}, average_pool_operator);
  ops.add("LpPool", {}, lp_pool_operator);
  ops.add("GlobalAveragePool", {}, global_average_pool_operator);
  ops.add("GlobalMaxPool", {}, global_max_pool_operator);
  ops.add("GlobalLpPool", {}, global_lp_pool_operator);
  ops.add("LRN", {}, lrn_operator);
}

}  // namespace supple::ops
