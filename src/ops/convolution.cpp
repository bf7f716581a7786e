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

/// Splits `axis` into two, of which the second has `inner` elements.
Value split_axis(Value x, int axis, Dim inner) {
  return reshape(x, join({sizes(x, 0, axis), {x.size(axis) / inner, inner}, sizes(x, axis + 1)}));
}

/// Merges `axis` with the next.
Value merge_axes(Value x, int axis) {
  return reshape(x, join({sizes(x, 0, axis), {x.size(axis) * x.size(axis + 1)}, sizes(x, axis + 2)}));
}

/// Along each axis, output `stride * q + phase` takes only the taps `stride * j + phase`, from input `q - j`.
/// So each phase is a plain convolution, and all of them are one with more channels: no work goes to the
/// zeros that a stride would put between the inputs. No padding is taken off, and zeros may follow the last
/// output.
Value transposed_convolution(Value x, Value filter, int64_t groups, const Windows& windows) {
  const Dim channels = filter.size(1) * groups;
  const Dim inputs = filter.size(0) / groups;
  filter = reshape(filter, join({{groups, inputs}, sizes(filter, 1)}));
  filter = merge_axes(move_axis(filter, 2, 1), 0);
  Windows plain;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Window& window = windows[axis - 2];
    const Dim taps = ceil_divide(reach(window), window.stride);
    filter = merge_axes(pad(unsqueeze(filter, axis + 1), axis + 1, 0, window.dilation - 1), axis);
    filter = pad(filter, axis, 0, taps * window.stride - filter.size(axis));
    filter = reverse(split_axis(filter, axis, window.stride), axis);
    filter = merge_axes(move_axis(filter, axis + 1, 1), 0);
    plain.push_back({taps, 1, 1, taps - 1, taps - 1});
  }
  const Value phases = convolve(x, filter, {}, groups, plain);

  Shape shape{x.size(0), channels};
  Shape merged = shape;
  Axes order{0, 1};
  for (int axis = 2; axis < x.rank(); ++axis) {
    shape.push_back(windows[axis - 2].stride);
    merged.push_back(phases.size(axis) * shape.back());
    order.insert(order.end(), {x.rank() - 2 + axis, axis});
  }
  return reshape(transpose(reshape(phases, join({shape, sizes(phases, 2)})), order), merged);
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
    Value y = transposed_convolution(x, filter, groups, windows);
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
      y = crop(y, axis, window.pad_before, size);
    }
    if (const Value bias = bias_for(call, y.size(1))) y = y + along(bias, 1, y.rank());
    return {cast(y, call[0].type())};
  };
}

}  // namespace

void add_convolution(Registry& ops) {
  ops.add("Conv", {.inputs = 2, .optional = 1}, conv_operator);
  ops.add("ConvTranspose", {.inputs = 2, .optional = 1}, conv_transpose_operator);
}

}  // namespace supple::ops
