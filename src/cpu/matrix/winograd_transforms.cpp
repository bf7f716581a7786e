#include "cpu/matrix/winograd_transforms.hpp"

#include <array>

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matrix/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matrix/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

/// Factors from the lowest power up.
using Polynomial = std::array<float, 5>;

/// The polynomial in `x^2` that is zero at each pair of opposite points but `skipped`.
constexpr Polynomial vanishing(WinogradAxis axis, int skipped = -1) {
  Polynomial factors{1};
  for (int pair = 0; pair < axis.points / 2 - 1; ++pair) {
    if (pair == skipped) continue;
    const auto square = static_cast<float>(axis.point(2 * pair + 1) * axis.point(2 * pair + 1));
    for (int i = std::size(factors) - 1; i >= 0; --i) {
      factors[i] = (i > 0 ? factors[i - 1] : 0) - square * factors[i];
    }
  }
  return factors;
}

/// Applies a polynomial's factors to every other element. The highest factor is 1.
template <int degree>
HWY_INLINE Floats weigh_every_other(const Polynomial& factors, const Floats* x) {
  Floats sum = x[2 * degree];
  SUPPLE_UNROLLED for (int i = 0; i < degree; ++i) sum = hn::MulAdd(broadcast(factors[i]), x[2 * i], sum);
  return sum;
}

/// Each point weighs the inputs by the polynomial that is zero at all the others. Opposite points share most
/// of that work.
template <WinogradAxis axis>
HWY_INLINE void to_points(const Floats* x, Floats* y) {
  constexpr int pairs = axis.points / 2 - 1;
  static constexpr Polynomial factors[] = {vanishing(axis, 0), vanishing(axis, 1), vanishing(axis, 2),
                                           vanishing(axis, 3)};
  static constexpr Polynomial at_all_pairs = vanishing(axis);
  y[0] = weigh_every_other<pairs>(at_all_pairs, x);
  y[axis.points - 1] = weigh_every_other<pairs>(at_all_pairs, x + 1);
  SUPPLE_UNROLLED for (int pair = 0; pair < pairs; ++pair) {
    const Floats odd = weigh_every_other<pairs - 1>(factors[pair], x + 1);
    const Floats even = weigh_every_other<pairs - 1>(factors[pair], x + 2);
    const Floats point = broadcast(static_cast<float>(axis.point(2 * pair + 1)));
    y[2 * pair + 1] = hn::MulAdd(point, odd, even);
    y[2 * pair + 2] = hn::NegMulAdd(point, odd, even);
  }
}

/// Output `i` weighs each point by its `i`th power, and only the last output has a share of infinity.
template <WinogradAxis axis>
HWY_INLINE void to_outputs(const Floats* x, Floats* y) {
  constexpr int last = axis.outputs() - 1;
  y[0] = x[0];
  y[last] = x[axis.points - 1];
  SUPPLE_UNROLLED for (int pair = 0; pair < axis.points / 2 - 1; ++pair) {
    const Floats parts[] = {x[2 * pair + 1] + x[2 * pair + 2], x[2 * pair + 1] - x[2 * pair + 2]};
    float power = 1;
    SUPPLE_UNROLLED for (int i = 0; i <= last; ++i, power *= static_cast<float>(axis.point(2 * pair + 1))) {
      const bool starts = pair == 0 && i != 0 && i != last;
      y[i] = starts ? broadcast(power) * parts[i % 2] : hn::MulAdd(broadcast(power), parts[i % 2], y[i]);
    }
  }
}

template <WinogradAxis down, WinogradAxis across>
HWY_INLINE void transform_channels(const float* const* inputs, int64_t channel, int64_t count,
                                   Rows<float> points) {
  Floats lines[down.points][across.points];
  SUPPLE_UNROLLED for (int j = 0; j < across.points; ++j) {
    Floats x[down.points];
    Floats y[down.points];
    SUPPLE_UNROLLED for (int i = 0; i < down.points; ++i) {
      const float* source = inputs[i * across.points + j] + channel;
      y[i] = x[i] = count == lanes ? load(source) : load_first(source, count);
    }
    if constexpr (down.points > 1) to_points<down>(x, y);
    SUPPLE_UNROLLED for (int i = 0; i < down.points; ++i) lines[i][j] = y[i];
  }
  float* target = points.data + channel;
  SUPPLE_UNROLLED for (int i = 0; i < down.points; ++i) {
    Floats y[across.points];
    to_points<across>(lines[i], y);
    SUPPLE_UNROLLED for (int j = 0; j < across.points; ++j, target += points.stride) store(y[j], target);
  }
}

template <WinogradAxis down, WinogradAxis across>
void transform_input(const float* const* inputs, int64_t channels, Rows<float> points) {
  int64_t channel = 0;
  for (; channel + lanes <= channels; channel += lanes) {
    transform_channels<down, across>(inputs, channel, lanes, points);
  }
  if (channel < channels) transform_channels<down, across>(inputs, channel, channels - channel, points);
}

/// Each output has the rounding errors of its tile's largest. This says whether each position has a sum that
/// dwarfs those, which one whose window is all zeros, or lies beside an outlier, does not.
HWY_INLINE bool are_comparable(const Floats* sums, int64_t count) {
  Floats largest = broadcast(0);
  for (int64_t i = 0; i < count; ++i) largest = hn::Max(largest, hn::Abs(sums[i]));
  const Floats bar = hn::MaxOfLanes(FloatTag(), largest) * broadcast(1.0F / 64);
  bool all = true;
  for (int64_t i = 0; i < count; ++i) all &= !hn::AllTrue(FloatTag(), hn::Abs(sums[i]) < bar);
  return all;
}

/// Gives the total of the sums, or NaN if they cannot be trusted. Most tiles are `plain`: whole, in whole
/// vectors, and not watched.
template <WinogradAxis down, WinogradAxis across, bool plain>
HWY_INLINE Floats transform_columns(const WinogradOutput& output, int64_t column) {
  constexpr int height = down.outputs();
  constexpr int width = across.outputs();
  const int64_t count = plain ? lanes : std::min(lanes, output.columns - column);
  Floats lines[height][across.points];
  SUPPLE_UNROLLED for (int j = 0; j < across.points; ++j) {
    Floats x[down.points];
    SUPPLE_UNROLLED for (int i = 0; i < down.points; ++i) {
      x[i] = load_first(output.points + (i * across.points + j) * panel_vectors * lanes + column, count);
    }
    Floats y[height] = {x[0]};
    if constexpr (down.points > 1) to_outputs<down>(x, y);
    SUPPLE_UNROLLED for (int i = 0; i < height; ++i) lines[i][j] = y[i];
  }
  const Floats bias = output.bias != nullptr ? load_first(output.bias + column, count) : broadcast(0);
  Floats total = broadcast(0);
  Floats all[height * width];
  int64_t done = 0;
  for (int64_t i = 0; i < (plain ? height : output.height); ++i) {
    const Rows<const float> addend = output.addend.from(i * output.pitch, column);
    const Rows<float> target = output.target.from(i * output.pitch, column);
    Floats y[width];
    to_outputs<across>(lines[i], y);
    Sums<plain ? width : 1, 1> sums;
    SUPPLE_UNROLLED for (int j = 0; j < width; ++j) {
      if (!plain && j == output.width) break;
      total += all[done++] = y[j];
      sums.at[plain ? j : 0][0] = y[j] + bias;
      if (!plain)
        sums.finish(addend.from(j * output.step, 0), output.ending, target.from(j * output.step, 0), count);
    }
    if (plain) {
      sums.finish({addend.data, addend.stride * output.step}, {output.ending.relu},
                  {target.data, target.stride * output.step}, lanes);
    }
  }
  // A vector of channels stands for all.
  const bool is_sample = column == 0 && count >= std::min<int64_t>(lanes, 8);
  return is_sample && !are_comparable(all, done) ? broadcast(NAN) : total;
}

template <WinogradAxis down, WinogradAxis across>
bool transform_output(const WinogradOutput& tile) {
  const WinogradOutput output = tile;
  const Floats zero = broadcast(0);
  Floats watch = zero;  // Turns NaN with the first sum that is not finite.
  int64_t column = 0;
  if (output.height == down.outputs() && output.width == across.outputs() && output.ending.doubt == nullptr) {
    for (; column + lanes <= output.columns; column += lanes)
      watch = hn::MulAdd(transform_columns<down, across, true>(output, column), zero, watch);
  }
  for (; column < output.columns; column += lanes)
    watch = hn::MulAdd(transform_columns<down, across, false>(output, column), zero, watch);
  return hn::AllTrue(FloatTag(), watch == zero);
}

template <WinogradAxis down, WinogradAxis across>
constexpr WinogradForm form{down, across, transform_input<down, across>, transform_output<down, across>};

}  // namespace

std::span<const WinogradForm> winograd_forms() {
  static constexpr WinogradForm forms[] = {
      form<WinogradAxis{3, 6}, WinogradAxis{3, 6}>, form<WinogradAxis{3, 4}, WinogradAxis{3, 6}>,
      form<WinogradAxis{3, 4}, WinogradAxis{3, 4}>, form<WinogradAxis{5, 6}, WinogradAxis{5, 6}>,
      form<WinogradAxis{}, WinogradAxis{3, 6}>,     form<WinogradAxis{}, WinogradAxis{3, 8}>,
      form<WinogradAxis{}, WinogradAxis{4, 8}>,     form<WinogradAxis{}, WinogradAxis{5, 8}>,
      form<WinogradAxis{}, WinogradAxis{5, 10}>,    form<WinogradAxis{}, WinogradAxis{6, 10}>,
      form<WinogradAxis{}, WinogradAxis{7, 10}>};
  return forms;
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(winograd_forms);

std::span<const WinogradForm> WinogradForm::all() { return SUPPLE_DISPATCH(winograd_forms)(); }

}  // namespace supple::cpu
#endif
