#include "ops/slicing.hpp"
#include "ops/windows.hpp"

namespace supple::ops {
namespace {

using namespace ir;

int64_t read_groups(Attributes& attributes) {
  const int64_t groups = attributes.integer("group", 1);
  require<ModelError>(groups > 0, "group must be positive, not {}", groups);
  return groups;
}

/// The inputs of Conv and ConvTranspose, in the type that is computed in.
struct Operands {
  Value x;
  Value filter;

  explicit Operands(const Call& call) : x(widen_floats(call[0])), filter(widen(call[1])) {
    require_type(call[1], call[0].type(), "W");
    require_type(call[2], call[0].type(), "B");
  }
};

Value bias_for(const Call& call, Dim channels) {
  return call[2] ? with_shape(widen(call[2]), {channels}, "B") : Value();
}

Expansion conv_operator(Attributes& attributes) {
  return [sliding = Sliding(attributes), groups = read_groups(attributes)](const Call& call) -> Values {
    const auto [x, filter] = Operands(call);
    const Windows windows = sliding.over(x, filter);
    return {cast(convolve(x, filter, bias_for(call, filter.size(0)), groups, windows), call[0].type())};
  };
}

// Along each axis of a transposed convolution, output `stride * q + phase` takes only the taps
// `stride * j + phase`, from input `q - j`. So each phase is a plain convolution, and all of them together
// are one with more channels: no work goes to the zeros that a stride would put between the inputs.

/// The filter of that convolution, whose output channels are `[groups, phases..., channels of a group]`.
Value filter_of_phases(Value filter, int64_t groups, const Windows& windows) {
  filter = move_axis(split_axis(filter, 0, groups, filter.size(0) / groups), 2, 1);
  for (int axis = filter.rank() - 1; axis >= 3; --axis) {
    const Window& window = windows[axis - 3];
    const Dim taps = ceil_divide(reach(window), window.stride);
    filter = merge_axes(pad(unsqueeze(filter, axis + 1), axis + 1, 0, window.dilation - 1), axis);
    filter =
        reverse(split_axis(crop(filter, axis, 0, taps * window.stride), axis, taps, window.stride), axis);
    filter = merge_axes(move_axis(filter, axis + 1, 1), 1);
  }
  return merge_axes(filter, 0);
}

/// Along each axis, gives the `counts` outputs that follow the window's `pad_before`.
Value transposed_convolution(Value x, Value filter, Value bias, int64_t groups, const Windows& windows,
                             const Shape& counts) {
  const int spatial = x.rank() - 2;
  const Dim width = filter.size(1);
  filter = filter_of_phases(filter, groups, windows);
  Windows plain;
  Shape strides;
  for (int i = 0; i < spatial; ++i) {
    const Dim taps = filter.size(2 + i);
    const Dim needed = ceil_divide(windows[i].pad_before + counts[i], windows[i].stride);
    plain.push_back({taps, 1, 1, taps - 1, max(needed - x.size(2 + i), 0)});
    strides.push_back(windows[i].stride);
  }
  if (bias)
    bias = flatten_from(expand(reshape(bias, {groups, 1, width}), {groups, product(strides), width}), 0);

  // The phases are interleaved with the channels last, as convolutions keep them in memory.
  Value y = move_axis(convolve(x, filter, bias, groups, plain), 1, spatial + 1);
  Shape merged{x.size(0)};
  Axes order{0};
  for (int i = 0; i < spatial; ++i) {
    merged.push_back(y.size(1 + i) * strides[i]);
    order.insert(order.end(), {1 + i, spatial + 2 + i});
  }
  merged.push_back(groups * width);
  order.insert(order.end(), {spatial + 1, 2 * spatial + 2});
  y = reshape(transpose(reshape(y, join({sizes(y, 0, spatial + 1), {groups}, strides, {width}})), order),
              merged);
  for (int i = 0; i < spatial; ++i) y = slice(y, 1 + i, windows[i].pad_before, counts[i]);
  return move_axis(y, spatial + 1, 1);
}

Expansion conv_transpose_operator(Attributes& attributes) {
  const Sliding sliding(attributes);
  const int64_t groups = read_groups(attributes);
  const auto output_padding = attributes.integers("output_padding").value_or(std::vector<int64_t>());
  const auto output_shape = attributes.integers("output_shape").value_or(std::vector<int64_t>());
  return [=](const Call& call) -> Values {
    const auto [x, filter] = Operands(call);
    Windows windows = sliding.stated(x, filter);
    const std::size_t count = windows.size();
    require<ModelError>(output_padding.empty() || output_padding.size() == count,
                        "output_padding has {} entries for {} spatial axes", output_padding.size(), count);
    require<ModelError>(
        output_shape.empty() || output_shape.size() == count || output_shape.size() == count + 2,
        "output_shape has {} entries for {} spatial axes", output_shape.size(), count);
    call.module.require(both(equal(x.size(1), filter.size(0)), equal(filter.size(0) % groups, 0)),
                        "the filter {} in {} groups does not fit the input {}",
                        {filter.shape(), groups, x.shape()});
    Shape counts;
    for (int axis = 2; axis < x.rank(); ++axis) {
      Window& window = windows[axis - 2];
      const int64_t extra = output_padding.empty() ? 0 : output_padding[axis - 2];
      require<ModelError>(extra >= 0, "output_padding cannot be negative, as {} is", extra);
      const Dim full = (x.size(axis) - 1) * window.stride + reach(window) + extra;
      Dim size = full - window.pad_before - window.pad_after;
      if (!output_shape.empty() || sliding.is_same()) {
        size = output_shape.empty() ? x.size(axis) * window.stride : output_shape.end()[axis - x.rank()];
        sliding.share_padding(window, max(full - size, 0));
      }
      call.module.require(less_equal(0, size), "axis {} of the output would have the size {}", {axis, size});
      counts.push_back(size);
    }
    const Value bias = bias_for(call, filter.size(1) * groups);
    return {cast(transposed_convolution(x, filter, bias, groups, windows, counts), call[0].type())};
  };
}

Expansion causal_conv_with_state_operator(Attributes& attributes) {
  const bool activates = attributes.choice("activation", {"none", "silu", "swish"}) != 0;
  const int64_t dilation = attributes.integer("dilation", 1);
  require<ModelError>(dilation > 0, "dilation must be positive, not {}", dilation);
  return [=](const Call& call) -> Values {
    const auto [x, filter] = Operands(call);
    require_rank(x, 3, "input");
    require_rank(filter, 3, "weight");
    require_type(call[3], call[0].type(), "past_state");
    call.module.require(less(0, filter.size(2)), "the weight {} has no taps", {filter.shape()});
    const Window window{filter.size(2), 1, dilation};
    const Shape state = with_size(x, 2, reach(window) - 1);
    const Value past =
        call[3] ? widen(with_shape(call[3], state, "past_state")) : filled(call.module, x.type(), 0, state);
    const Value samples = concat({past, x}, 2);
    const int64_t groups = std::max<int64_t>(call.module.specialize(filter.size(0)), 1);
    const Value y = convolve(samples, filter, bias_for(call, filter.size(0)), groups, {window});
    return {cast(activates ? apply(Formula::Silu, y) : y, call[0].type()),
            cast(slice(samples, 2, x.size(2), state[2]), call[0].type())};
  };
}

}  // namespace

void add_convolution(Registry& ops) {
  ops.add("Conv", {.inputs = 2, .optional = 1}, conv_operator);
  ops.add("ConvTranspose", {.inputs = 2, .optional = 1}, conv_transpose_operator);
  ops.add("CausalConvWithState", {.since = 27, .inputs = 2, .optional = 2, .outputs = 2},
          causal_conv_with_state_operator);
}

}  // namespace supple::ops
