#include <algorithm>
#include <numeric>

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

// Along each axis of a transposed convolution, output `stride * q + phase` takes only every few taps, each
// from an input near `q`. So each phase is a plain convolution, and neighbouring phases with as many taps are
// one with more channels. No zero is put between the inputs or the taps: that would cost work, and turn an
// infinity into NaN.

/// Neighbouring phases, of which the first has the taps `first_tap + j * tap_step`, from the inputs `q -
/// shift - j * dilation`. Each of the others has the taps after those of the one before.
struct Band {
  int64_t phase = 0;
  int64_t phases = 1;
  int64_t taps = 0;
  int64_t first_tap = 0;
  int64_t tap_step = 1;
  int64_t shift = 0;
  int64_t dilation = 1;
};

/// All the phases, in order.
std::vector<Band> bands_of(int64_t size, int64_t stride, int64_t dilation) {
  const int64_t common = std::gcd(stride, dilation);
  const int64_t step = stride / common;
  std::vector<Band> reached;
  for (int64_t tap = 0; tap < std::min(size, step); ++tap) {
    reached.push_back({tap * dilation % stride, 1, (size - tap - 1) / step + 1, tap, step,
                       tap * dilation / stride, dilation / common});
  }
  std::ranges::sort(reached, {}, &Band::phase);
  std::vector<Band> bands;
  int64_t next = 0;
  for (const Band& band : reached) {
    if (band.phase > next) bands.push_back({next, band.phase - next});
    if (dilation == 1 && !bands.empty() && bands.back().taps == band.taps) {
      ++bands.back().phases;
    } else {
      bands.push_back(band);
    }
    next = band.phase + 1;
  }
  if (next < stride) bands.push_back({next, stride - next});
  return bands;
}

class TransposedConvolution {
 public:
  /// Along each axis, it gives the `counts` outputs that follow the window's `pad_before`.
  TransposedConvolution(Value x, Value filter, Value bias, int64_t groups, const Windows& windows,
                        const Shape& counts)
      : x_(x),
        filter_(filter),
        bias_(bias),
        groups_(groups),
        windows_(windows),
        counts_(counts),
        spatial_(x.rank() - 2) {
    constexpr std::size_t most_convolutions = 4096;
    Module& module = x.module();
    std::size_t convolutions = 1;
    for (int i = 0; i < spatial_; ++i) {
      const Window& window = windows[i];
      const int64_t size = module.specialize(window.size);
      const Dim shifted =
          x.size(2 + i) + (reach(window) - 1) / window.stride;  // This also checks that the reach fits.
      lengths_.push_back(max(ceil_divide(window.pad_before + counts[i], window.stride), shifted));
      require<UnsupportedError>(size <= 1 << 24, "a filter with {} taps along one axis", size);
      convolutions *= bands_
                          .emplace_back(bands_of(size, module.specialize(window.stride),
                                                 module.specialize(window.dilation)))
                          .size();
      require<UnsupportedError>(convolutions <= most_convolutions,
                                "strides and dilations that split it into over {} parts", most_convolutions);
    }
  }

  /// The phases are interleaved with the channels last, as convolutions keep them in memory.
  Value result() const {
    Shape merged{x_.size(0)};
    Axes order{0};
    for (int i = 0; i < spatial_; ++i) {
      merged.push_back(lengths_[i] * windows_[i].stride);
      order.insert(order.end(), {1 + i, spatial_ + 2 + i});
    }
    merged.push_back(groups_ * filter_.size(1));
    order.insert(order.end(), {spatial_ + 1, 2 * spatial_ + 2});
    Value y = reshape(transpose(phases({}), order), merged);
    for (int i = 0; i < spatial_; ++i) y = slice(y, 1 + i, windows_[i].pad_before, counts_[i]);
    return move_axis(y, spatial_ + 1, 1);
  }

 private:
  /// `[batch, q..., groups, phases..., channels of a group]`, with the chosen bands along the first axes and
  /// all along the others.
  Value phases(std::vector<Band> chosen) const {
    const auto axis = static_cast<int>(chosen.size());
    if (axis == spatial_) return convolve_bands(chosen);
    Values parts;
    chosen.emplace_back();
    for (const Band& band : bands_[axis]) {
      chosen.back() = band;
      parts.push_back(phases(chosen));
    }
    return parts.size() == 1 ? parts[0] : concat(std::move(parts), spatial_ + 2 + axis);
  }

  Value convolve_bands(const std::vector<Band>& bands) const {
    const Dim width = filter_.size(1);
    Shape channels{groups_};
    Windows plain;
    for (int i = 0; const Band& band : bands) {
      channels.push_back(band.phases);
      plain.push_back({band.taps, 1, band.dilation, band.shift + (band.taps - 1) * band.dilation,
                       lengths_[i] - x_.size(2 + i) - band.shift});
      ++i;
    }
    channels.push_back(width);
    const Shape shape = join({{x_.size(0)}, lengths_, channels});
    const Value bias =
        bias_ ? expand(reshape(bias_, join({{groups_}, Shape(spatial_, 1), {width}})), channels) : Value();
    if (std::ranges::contains(bands, 0, &Band::taps))
      return bias ? expand(bias, shape) : filled(x_.module(), x_.type(), 0, shape);

    Value filter = move_axis(split_axis(filter_, 0, groups_, filter_.size(0) / groups_), 2, 1);
    for (int axis = filter.rank() - 1; axis >= 3; --axis) {
      const Band& band = bands[axis - 3];
      const int64_t step = band.taps > 1 ? band.tap_step : band.phases;
      filter = split_axis(crop(filter, axis, band.first_tap, band.taps * step), axis, band.taps, step);
      filter = merge_axes(move_axis(reverse(slice(filter, axis + 1, 0, band.phases), axis), axis + 1, 1), 1);
    }
    const Value y =
        convolve(x_, merge_axes(filter, 0), bias ? flatten_from(bias, 0) : Value(), groups_, plain);
    return reshape(move_axis(y, 1, spatial_ + 1), shape);
  }

  Value x_;
  Value filter_;
  Value bias_;
  int64_t groups_;
  const Windows& windows_;
  const Shape& counts_;
  int spatial_;
  Shape lengths_;  // How many `q` there are.
  std::vector<std::vector<Band>> bands_;
};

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
    return {cast(TransposedConvolution(x, filter, bias, groups, windows, counts).result(), call[0].type())};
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
