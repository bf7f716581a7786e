// Sampling at computed places. A grid's coordinates run from -1 to 1, and its last axis comes first.

#include "ops/interpolation.hpp"
#include "ops/windows.hpp"

namespace supple::ops {
namespace {

using namespace ir;

Expansion affine_grid_operator(Attributes& attributes) {
  return [aligns_corners = attributes.flag("align_corners")](const Call& call) -> Values {
    Module& module = call.module;
    const Shape image = read_sizes(call[1]);
    require<ModelError>(image.size() == 4 || image.size() == 5, "size has {} entries, but needs 4 or 5",
                        image.size());
    const int count = static_cast<int>(image.size()) - 2;
    const Value matrices = with_shape(widen_floats(call[0]), {image[0], count, count + 1}, "theta");
    const auto column = [&](int index) {
      return reshape(slice(matrices, 2, index, 1), join({{image[0]}, Shape(count, 1), {count}}));
    };
    Value grid = column(count);
    for (int axis = 0; axis < count; ++axis) {
      const Dim size = image[2 + axis];
      const Value index = cast(positions(module, size, 1 + axis, count + 2), grid.type());
      const Value steps = number(module, aligns_corners ? max(size - 1, 1) : size, grid.type());
      grid = grid + ((aligns_corners ? index * 2 : index * 2 + 1) / steps - 1) * column(count - 1 - axis);
    }
    return {cast(grid, call[0].type())};
  };
}

/// The whole numbers nearest to each position, so many on either side, along the `axis` where it has
/// length 1.
struct Around {
  Around(Value position, int radius, int axis) {
    const Value steps = positions(position.module(), 2 * radius, axis, position.rank()) + (1 - radius);
    const Value offsets = cast(steps, position.type());
    const Value below = apply(Formula::Floor, position);
    whole = below + offsets;
    // Not from `whole`, which would then have to be stored.
    distance = apply(Formula::Abs, offsets - (position - below));
  }

  Value whole;
  Value distance;
};

class GridSample {
 public:
  explicit GridSample(Attributes& attributes)
      : mode_(static_cast<Mode>(attributes.opset() < 20
                                    ? attributes.choice("mode", {"bilinear", "nearest", "bicubic"})
                                    : attributes.choice("mode", {"linear", "nearest", "cubic"}))),
        padding_(static_cast<Padding>(attributes.choice("padding_mode", {"zeros", "border", "reflection"}))),
        aligns_corners_(attributes.flag("align_corners")) {}

  Values operator()(const Call& call) const {
    require_rank_at_least(call[0], 3, "X");
    require_rank(call[1], call[0].rank(), "grid");
    const Value x = mode_ == Mode::nearest ? call[0] : for_interpolation(call[0]);
    const int count = x.rank() - 2;
    const Shape points = sizes(call[1], 1, count + 1);
    const Value grid = with_shape(widen_floats(call[1]), join({{x.size(0)}, points, {count}}), "grid");
    call.module.require(
        either(less(0, product(sizes(x, 2))), equal(x.size(0) * x.size(1) * product(points), 0)),
        "the image {} has no pixels to sample", {x.shape()});
    std::vector<Taps> taps;
    for (int axis = 0; axis < count; ++axis) {
      taps.push_back(
          taps_along(move_axis(slice(grid, count + 1, count - 1 - axis, 1), count + 1, 1), x.size(2 + axis)));
    }
    const Value y = sample(x, taps, join({sizes(x, 0, 2), points}));
    return {mode_ == Mode::nearest ? y : saturate(y, call[0].type())};
  }

 private:
  enum class Mode : std::uint8_t { linear, nearest, cubic };
  enum class Padding : std::uint8_t { zeros, border, reflection };

  /// Brings a position into the image, unless that is padded with zeros.
  Value confined(Value position, Value last) const {
    if (padding_ == Padding::zeros) return position;
    if (padding_ == Padding::reflection) {
      const double margin = aligns_corners_ ? 0 : 0.5;
      const Value period = ir::apply(Formula::Max, (last + 2 * margin) * 2, 1);
      const Value phase = ir::apply(Formula::Mod, position + margin, period);
      position = ir::apply(Formula::Min, phase, period - phase) - margin;
    }
    return clip(position, 0, last);
  }

  Taps taps_along(Value coordinate, Dim size) const {
    Module& module = coordinate.module();
    const Value last = number(module, size - 1, coordinate.type());
    Value position = aligns_corners_ ? (coordinate + 1) / 2 * last : ((coordinate + 1) * (last + 1) - 1) / 2;
    if (mode_ != Mode::cubic) position = confined(position, last);
    const auto taps_at = [&](Value whole, Value weight) {
      const Value index = clip(cast(confined(whole, last), DataType::int64), 0, number(module, size - 1));
      return Taps{index, weight,
                  padding_ == Padding::zeros ? is_at_most(0, whole) & is_at_most(whole, last) : Value()};
    };
    if (mode_ == Mode::nearest) return taps_at(apply(Formula::Round, position), {});
    const auto [whole, distance] = Around(position, mode_ == Mode::linear ? 1 : 2, 1);
    return taps_at(whole, mode_ == Mode::linear ? linear_weight(distance) : cubic_weight(distance, -0.75));
  }

  Mode mode_;
  Padding padding_;
  bool aligns_corners_;
};

/// The two pixels around each position, with zeros outside an axis of `size`.
Taps neighbours(Value position, Dim size) {
  const Value last = number(position.module(), size - 1);
  const auto [whole, distance] = Around(position, 1, 2);
  return {clip(cast(whole, DataType::int64), 0, last), linear_weight(distance),
          is_at_most(0, whole) & is_at_most(whole, cast(last, whole.type()))};
}

/// Samples each tap where its offset puts it. What remains is a convolution with no window.
Expansion deform_conv_operator(Attributes& attributes) {
  const int64_t groups = attributes.integer("group", 1);
  const int64_t offset_groups = attributes.integer("offset_group", 1);
  require<ModelError>(groups > 0 && offset_groups > 0, "group and offset_group must be positive");
  return [=, sliding = Sliding(attributes)](const Call& call) -> Values {
    Module& module = call.module;
    const DataType type = call[0].type();
    for (int index = 1; const char* name : {"W", "offset", "B", "mask"})
      require_type(call[index++], type, name);
    const Value x = widen_floats(call[0]);
    const Value filter = widen(call[1]);
    const Windows windows = sliding.over(x, filter);
    const int count = x.rank() - 2;
    const Dim batch = x.size(0);
    const Dim depth = x.size(1) / offset_groups;
    const Shape kernel = sizes(filter, 2);
    Shape places;
    for (int axis = 0; axis < count; ++axis)
      places.push_back(window_count(module, x.size(2 + axis), windows[axis]));

    // Samples have the axes [batch, offset group, channel, kernel..., places...].
    const int rank = 3 + 2 * count;
    const auto per_tap = [&](Value given, int numbers, const char* name) {
      given =
          with_shape(widen(given), join({{batch, offset_groups * product(kernel) * numbers}, places}), name);
      return move_axis(reshape(given, join({{batch, offset_groups}, kernel, {numbers}, places})), 2 + count,
                       2);
    };
    const Value offsets = per_tap(call[2], count, "offset");
    std::vector<Taps> taps;
    for (int axis = 0; axis < count; ++axis) {
      const Window& window = windows[axis];
      const Value regular =
          positions(module, kernel[axis], 3 + axis, rank) * number(module, window.dilation) +
          positions(module, places[axis], 3 + count + axis, rank) * number(module, window.stride) -
          number(module, window.pad_before);
      taps.push_back(neighbours(cast(regular, x.type()) + slice(offsets, 2, axis, 1), x.size(2 + axis)));
    }
    Value samples = sample(split_axis(x, 1, offset_groups, depth), taps,
                           join({{batch, offset_groups, depth}, kernel, places}));
    if (call[4]) samples = samples * per_tap(call[4], 1, "mask");

    module.require(equal(x.size(1), filter.size(1) * groups),
                   "the filter {} in {} groups does not fit the input {}",
                   {filter.shape(), groups, x.shape()});
    const Value bias = call[3] ? with_shape(widen(call[3]), {filter.size(0)}, "B") : Value();
    const Value columns = reshape(samples, {batch, x.size(1) * product(kernel), product(places)});
    const Value y = convolve(columns, unsqueeze(flatten_from(filter, 1), 2), bias, groups, {Window()});
    return {cast(reshape(y, join({{batch, filter.size(0)}, places})), type)};
  };
}

}  // namespace

void add_grids(Registry& ops) {
  ops.add("AffineGrid", {.since = 20, .inputs = 2}, affine_grid_operator);
  ops.add("GridSample", {.since = 16, .inputs = 2},
          [](Attributes& attributes) -> Expansion { return GridSample(attributes); });
  ops.add("DeformConv", {.since = 19, .inputs = 3, .optional = 2}, deform_conv_operator);
}

}  // namespace supple::ops
