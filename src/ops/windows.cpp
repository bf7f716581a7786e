#include "ops/windows.hpp"

#include "ops/slicing.hpp"

namespace supple::ops {

using namespace ir;

namespace {

/// Empty if the attribute is absent.
std::vector<int64_t> read_at_least(Attributes& attributes, const char* name, int64_t lowest) {
  const auto values = attributes.integers(name).value_or(std::vector<int64_t>());
  for (const int64_t value : values) {
    require<ModelError>(value >= lowest, "{} must be at least {}, but holds {}", name, lowest, value);
  }
  return values;
}

}  // namespace

Sliding::Sliding(Attributes& attributes)
    : auto_pad_(static_cast<AutoPad>(
          attributes.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}))),
      sizes_(read_at_least(attributes, "kernel_shape", 1)),
      strides_(read_at_least(attributes, "strides", 1)),
      dilations_(read_at_least(attributes, "dilations", 1)),
      pads_(read_at_least(attributes, "pads", 0)) {
  for (const int64_t pad : pads_) {
    require<ModelError>(pad == 0 || auto_pad_ == AutoPad::none, "pads and auto_pad cannot both be given");
  }
}

Windows Sliding::stated(Value x, Value filter) const {
  require_rank_at_least(x, 3, "X");
  if (filter) require_rank(filter, x.rank(), "W");
  require<ModelError>(filter || !sizes_.empty(), "attribute kernel_shape is missing");
  const std::size_t count = x.rank() - 2;
  const auto entries = [&](const std::vector<int64_t>& values, const char* name, std::size_t needed,
                           Dim usual) {
    require<ModelError>(values.empty() || values.size() == needed, "{} has {} entries, but {} needs {}", name,
                        values.size(), to_string(x.shape()), needed);
    return values.empty() ? Shape(needed, usual) : Shape(values.begin(), values.end());
  };
  Shape taps = entries(sizes_, "kernel_shape", count, 1);
  if (filter && !sizes_.empty()) with_shape(filter, join({sizes(filter, 0, 2), taps}), "W");
  if (filter) taps = sizes(filter, 2);
  const Shape strides = entries(strides_, "strides", count, 1);
  const Shape dilations = entries(dilations_, "dilations", count, 1);
  const Shape pads = entries(pads_, "pads", 2 * count, 0);
  Windows windows;
  for (std::size_t i = 0; i < count; ++i) {
    windows.push_back({taps[i], strides[i], dilations[i], pads[i], pads[count + i]});
  }
  return windows;
}

Windows Sliding::over(Value x, Value filter) const {
  Windows windows = stated(x, filter);
  for (int axis = 2; is_same() && axis < x.rank(); ++axis) {
    Window& window = windows[axis - 2];
    const Dim outputs = ceil_divide(x.size(axis), window.stride);
    share_padding(window, max((outputs - 1) * window.stride + reach(window) - x.size(axis), 0));
  }
  return windows;
}

void Sliding::share_padding(Window& window, Dim total) const {
  window.pad_before = auto_pad_ == AutoPad::same_upper ? total / 2 : total - total / 2;
  window.pad_after = total - window.pad_before;
}

Windows covering(Value x, Windows windows) {
  for (int axis = 2; axis < x.rank(); ++axis) {
    Window& window = windows[axis - 2];
    const Dim count = window_count(x.module(), x.size(axis), window, true);
    const Dim end = (count - 1) * window.stride + reach(window);
    window.pad_after = max(end - window.pad_before - x.size(axis), 0);
  }
  return windows;
}

Value patches(Value x, const Windows& windows, double fill) {
  Module& module = x.module();
  const int spatial = x.rank() - 2;
  const int rank = 2 + 2 * spatial;
  Shape outputs;
  Shape taps;
  Axes sources{0, 1};
  Values indices;
  for (int i = 0; i < spatial; ++i) {
    const Window& window = windows[i];
    outputs.push_back(window_count(module, x.size(2 + i), window));
    taps.push_back(window.size);
    x = pad(x, 2 + i, window.pad_before, window.pad_after, scalar(module, x.type(), fill));
    sources.push_back(Gather::indexed);
    indices.push_back(positions(module, outputs[i], 2 + i, rank) * number(module, window.stride) +
                      positions(module, taps[i], 2 + spatial + i, rank) * number(module, window.dilation));
  }
  return flatten_from(gather(x, sources, indices, join({sizes(x, 0, 2), outputs, taps})), 2 + spatial);
}

Value convolve(Value x, Value filter, Value bias, int64_t groups, const Windows& windows) {
  if (math::compute_type(x.type()) == DataType::float32) return conv(x, filter, bias, groups, windows);
  const Dim batch = x.size(0);
  const Dim outputs = filter.size(0);
  x.module().require(both(equal(x.size(1), filter.size(1) * groups), equal(outputs % groups, 0)),
                     "the filter {} in {} groups does not fit the input {}",
                     {filter.shape(), groups, x.shape()});
  const Value taps = patches(x, windows, 0);
  const Shape places = sizes(taps, 2, x.rank());
  const Dim depth = product(sizes(filter, 1));
  const Value columns = reshape(move_axis(taps, x.rank(), 2), {batch, groups, depth, product(places)});
  const Value y = reshape(matmul(reshape(filter, {groups, outputs / groups, depth}), columns),
                          join({{batch, outputs}, places}));
  return bias ? y + along(bias, 1, y.rank()) : y;
}

}  // namespace supple::ops
