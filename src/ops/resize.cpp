// Resize and Upsample. Coordinates and weights are small float64 vectors, one for each axis.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/memory.hpp"
#include "ops/interpolation.hpp"

namespace supple::ops {
namespace {

using namespace ir;

enum class Mode : std::uint8_t { nearest, linear, cubic };
enum class Rounding : std::uint8_t { half_down, half_up, floor, ceil, by_direction };
enum class Aspect : std::uint8_t { stretch, not_larger, not_smaller };
enum class Mapping : std::uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  half_pixel_for_nearest,
  crop_and_resize,
};

Value real(Module& module, Dim size) { return number(module, size, DataType::float64); }
Value element(Value vector, int64_t index) { return reshape(slice(vector, 0, index, 1), {}); }

/// A float as a size, rounded down. One that is not in `[0, max_size]` fails the run.
Dim to_size(Value x) {
  const Value is_valid = is_at_most(0, x) & is_at_most(x, max_size);
  const Dim size = x.module().read_scalar(cast(where(is_valid, x, -1), DataType::int64));
  x.module().require(less_equal(0, size), "the scales must be positive, and give finite sizes");
  return size;
}

/// What happens to one axis. Its scale is a fraction, so that a position that is whole comes out so.
struct Stretch {
  int axis = 0;
  Dim size;
  Value numerator;
  Value denominator;
  std::optional<int64_t> whole_scale;  ///< If it is known to be whole.
  Value crop_start;
  Value crop_end;
};

Stretch by_scale(Value x, int axis, Value scale) {
  Module& module = x.module();
  const Dim size = x.size(axis);
  const Value numerator = cast(scale, DataType::float64);
  if (scale.depends() == Depends::nothing) {
    // The usual scales are multiples of a small power of two, and those keep the size symbolic.
    constexpr int64_t unit = 256;
    const double units = module.host().evaluate(std::span(&numerator, 1))[0].values<double>()[0] * unit;
    if (units > 0 && units <= unit * unit && units == std::floor(units)) {
      const int64_t common = std::gcd(static_cast<int64_t>(units), unit);
      const Dim scaled_size = size * (static_cast<int64_t>(units) / common) / (unit / common);
      const auto whole = common == unit ? std::optional(static_cast<int64_t>(units) / unit) : std::nullopt;
      return {axis, scaled_size, numerator, real(module, 1), whole};
    }
  }
  const Value scaled_size = where(is_less(0, scale), number(module, size, scale.type()) * scale, -1);
  return {axis, to_size(scaled_size), numerator, real(module, 1)};
}

class Resize {
 public:
  explicit Resize(Attributes& attributes)
      : mode_(static_cast<Mode>(attributes.choice("mode", {"nearest", "linear", "cubic"}))) {
    if (attributes.opset() < 11) return;
    mapping_ = static_cast<Mapping>(
        attributes.choice("coordinate_transformation_mode",
                          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                           "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
    rounding_ = static_cast<Rounding>(
        attributes.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
    aspect_ = static_cast<Aspect>(
        attributes.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
    axes_ = attributes.integers("axes");
    antialias_ = attributes.flag("antialias");
    excludes_outside_ = attributes.flag("exclude_outside");
    cubic_a_ = attributes.real("cubic_coeff_a", -0.75f);
    outside_value_ = attributes.real("extrapolation_value", 0);
  }

  /// An empty tensor counts as absent.
  Value operator()(Value x, Value region, Value scales, Value target) const {
    Module& module = x.module();
    const auto is_given = [&](Value input) {
      return input && module.specialize(equal(input.count(), 0)) == 0;
    };
    const Axes axes = axes_ ? resolve_axes(*axes_, x.rank()) : axis_range(0, x.rank());
    require<ModelError>(is_given(scales) != is_given(target), "either scales or sizes must be given");
    std::vector<Stretch> stretches =
        is_given(scales) ? by_scales(x, axes, scales) : by_sizes(x, axes, target);
    if (mapping_ == Mapping::crop_and_resize) {
      require<ModelError>(is_given(region), "tf_crop_and_resize needs roi");
      region = cast(with_shape(widen_floats(region), {2 * std::ssize(axes)}, "roi"), DataType::float64);
      for (int i = 0; i < std::ssize(axes); ++i) {
        stretches[i].crop_start = element(region, i);
        stretches[i].crop_end = element(region, std::ssize(axes) + i);
      }
    } else if (mapping_ != Mapping::half_pixel_for_nearest) {
      std::erase_if(stretches, [](const Stretch& stretch) { return stretch.whole_scale == 1; });
    }
    return resample(x, stretches);
  }

 private:
  static std::vector<Stretch> by_scales(Value x, const Axes& axes, Value scales) {
    scales = with_shape(widen_floats(scales), {std::ssize(axes)}, "scales");
    std::vector<Stretch> stretches;
    for (const int axis : axes)
      stretches.push_back(by_scale(x, axis, element(scales, std::ssize(stretches))));
    return stretches;
  }

  std::vector<Stretch> by_sizes(Value x, const Axes& axes, Value list) const {
    Module& module = x.module();
    const Shape target = read_sizes(list);
    require<ModelError>(target.size() == axes.size(), "sizes has {} entries for {} axes", target.size(),
                        axes.size());
    // The fraction `after / before` that all axes share, if they keep their proportions.
    Dim after = target[0];
    Dim before = x.size(axes[0]);
    for (std::size_t i = 1; aspect_ != Aspect::stretch && i < axes.size(); ++i) {
      const Dim is_smaller = less(target[i] * before, after * x.size(axes[i]));
      const Dim wins = aspect_ == Aspect::not_larger ? is_smaller : negate(is_smaller);
      after = select(wins, target[i], after);
      before = select(wins, x.size(axes[i]), before);
    }
    std::vector<Stretch> stretches;
    for (const int axis : axes) {
      const Dim size = x.size(axis);
      if (aspect_ != Aspect::stretch) {
        stretches.push_back({axis, (2 * after * size + before) / (2 * max(before, 1)), real(module, after),
                             real(module, before)});
        continue;
      }
      Dim wanted = target[stretches.size()];
      // Batch and channels usually stay as they are.
      if (!axes_ && axis < std::min(x.rank() - 2, 2) && module.assume(equal(wanted, size))) wanted = size;
      const auto ratio = wanted == size ? std::optional(Dim(1)) : divide_exactly(wanted, size);
      stretches.push_back(
          {axis, wanted, real(module, wanted), real(module, size), ratio ? ratio->constant() : std::nullopt});
    }
    return stretches;
  }

  /// Where each output position lies along an input axis of `size`.
  Value source_positions(const Stretch& stretch, Dim size) const {
    Module& module = stretch.numerator.module();
    const Value index = cast(iota(module, stretch.size), DataType::float64);
    const auto unscaled = [&](Value position) { return position * stretch.denominator / stretch.numerator; };
    const Value last = real(module, size - 1);
    const Value steps = real(module, max(stretch.size - 1, 1));
    const Value is_single = number(module, equal(stretch.size, 1), DataType::boolean);
    switch (mapping_) {
      case Mapping::half_pixel: break;
      case Mapping::half_pixel_symmetric:
        return unscaled(index + 0.5 - real(module, stretch.size) / 2) + last / 2;
      case Mapping::pytorch_half_pixel: return where(is_single, 0, unscaled(index + 0.5) - 0.5);
      case Mapping::align_corners: return index * last / steps;
      case Mapping::asymmetric: return unscaled(index);
      case Mapping::half_pixel_for_nearest: return unscaled(index + 0.5);
      case Mapping::crop_and_resize:
        return where(is_single, 0.5, index) * (stretch.crop_end - stretch.crop_start) * last / steps +
               stretch.crop_start * last;
    }
    return unscaled(index + 0.5) - 0.5;
  }

  Value rounded(Value position, const Stretch& stretch) const {
    const auto down = [](Value x) { return apply(Formula::Floor, x); };
    const auto up = [](Value x) { return apply(Formula::Ceil, x); };
    switch (rounding_) {
      case Rounding::half_down: return up(position - 0.5);
      case Rounding::half_up: return down(position + 0.5);
      case Rounding::floor: return down(position);
      case Rounding::ceil: return up(position);
      case Rounding::by_direction: break;
    }
    return where(is_less(stretch.numerator, stretch.denominator), up(position), down(position));
  }

  static Value to_indices(Value whole, Dim size) {
    return clip(cast(whole, DataType::int64), 0, number(whole.module(), size - 1));
  }

  /// Whether a whole scale just repeats each element.
  bool repeats_elements() const {
    if (mapping_ == Mapping::asymmetric)
      return rounding_ == Rounding::floor || rounding_ == Rounding::by_direction;
    return mapping_ <= Mapping::pytorch_half_pixel && rounding_ <= Rounding::half_up;
  }

  Value pick_nearest(Value x, const Stretch& stretch, Value position) const {
    if (stretch.whole_scale && repeats_elements()) return repeat_each(x, stretch.axis, *stretch.whole_scale);
    return take(x, to_indices(rounded(position, stretch), x.size(stretch.axis)), stretch.axis);
  }

  /// A weighted sum of the samples around each position.
  Value interpolate(Value x, const Stretch& stretch, Value position) const {
    Module& module = x.module();
    const int axis = stretch.axis;
    const int support = mode_ == Mode::linear ? 1 : 2;
    // Against aliasing, the filter grows as wide as the image shrinks.
    Value widening;
    if (antialias_) {
      const Value shrinks = is_less(0, stretch.numerator) & is_less(stretch.numerator, stretch.denominator);
      widening = where(shrinks, stretch.denominator / stretch.numerator, 1);
    }
    const Dim radius = widening ? to_size(apply(Formula::Ceil, widening * support)) : support;
    const Value offsets =
        cast(positions(module, 2 * radius, 0, 2) - number(module, radius - 1), DataType::float64);
    const Value samples = apply(Formula::Floor, position) + offsets;
    Value distance = apply(Formula::Abs, samples - position);
    if (widening) distance = distance / widening;
    Value weights = mode_ == Mode::linear ? linear_weight(distance) : cubic_weight(distance, cubic_a_);
    if (excludes_outside_) weights = where(is_inside(samples, x.size(axis)), weights, 0);
    if (antialias_ || excludes_outside_) {
      const Value total = reduce(weights, Reducer::sum, {0});
      weights = weights / where(is_equal(total, 0), 1, total);
    }
    weights = cast(weights, x.type());
    // A sample with no weight must not pass on an infinity.
    const Value indices = where(is_equal(weights, 0), -1, to_indices(samples, x.size(axis)));
    return blend(x, axis, unsqueeze(indices, 0), unsqueeze(weights, 0));
  }

  static Value is_inside(Value position, Dim size) {
    return is_at_most(0, position) & is_at_most(position, real(position.module(), size - 1));
  }

  Value resample(Value x, std::vector<Stretch> stretches) const {
    std::ranges::sort(stretches, {}, &Stretch::axis);
    Value inside;
    Value y = mode_ == Mode::nearest ? x : for_interpolation(x);
    // The last axis goes first: there single elements move, and along the others whole rows.
    for (const Stretch& stretch : std::views::reverse(stretches)) {
      const Dim size = x.size(stretch.axis);
      x.module().require(either(less(0, size), equal(stretch.size, 0)),
                         "axis {} of {} has no elements to resize", {stretch.axis, x.shape()});
      const Value position = source_positions(stretch, size);
      y = mode_ == Mode::nearest ? pick_nearest(y, stretch, position) : interpolate(y, stretch, position);
      if (mapping_ != Mapping::crop_and_resize) continue;
      const Value here = along(is_inside(position, size), stretch.axis, x.rank());
      inside = inside ? inside & here : here;
    }
    if (inside) y = where(inside, y, outside_value_);
    if (y.type() == x.type()) return y;
    return saturate(is_float(x.type()) ? y : apply(Formula::Round, y), x.type());
  }

  Mode mode_;
  Mapping mapping_ = Mapping::asymmetric;
  Rounding rounding_ = Rounding::by_direction;
  Aspect aspect_ = Aspect::stretch;
  std::optional<std::vector<int64_t>> axes_;
  bool antialias_ = false;
  bool excludes_outside_ = false;
  float cubic_a_ = -0.75f;
  float outside_value_ = 0;
};

Expansion resize_operator(Attributes& attributes) {
  return [resize = Resize(attributes), has_region = attributes.opset() >= 11](const Call& call) -> Values {
    return {has_region ? resize(call[0], call[1], call[2], call[3]) : resize(call[0], {}, call[1], {})};
  };
}

Expansion upsample_operator(Attributes& attributes) {
  require<ModelError>(attributes.opset() < 10, "Resize replaces Upsample from opset 10");
  if (attributes.opset() == 9) return resize_operator(attributes);
  return [resize = Resize(attributes),
          scales = attributes.get<std::vector<float>>("scales")](const Call& call) {
    return Values{resize(call[0], {}, constant(call.module, Tensor::view(scales, {std::ssize(scales)})), {})};
  };
}

}  // namespace

void add_resize(Registry& ops) {
  ops.add("Resize", {.since = 10, .optional = 3}, resize_operator);
  ops.add("Upsample", {.optional = 1}, upsample_operator);
}

}  // namespace supple::ops
