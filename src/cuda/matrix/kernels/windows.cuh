#pragma once

// Kernels in which a thread takes `count` channels of one window. `count` divides the output's channels.

#include "cuda/matrix/kernels/operands.cuh"
#include "cuda/matrix/kernels/sliding.cuh"
#include "math/kernels.hpp"

namespace supple::cuda {

/// `last_taps` is the window's size along its last axis, whose loads then all start together; or 0.
template <class T, int count, int axes, int last_taps>
class Window {
 public:
  Window(const WindowArguments& arguments, const Run& run, int64_t index)
      : sliding(after<Sliding<axes>>(arguments)),
        position(index / sliding.channels),
        channel((index - position * sliding.channels.size) * count),
        corner(sliding.corner_of(position)),
        input_(run.resolve<const T>(arguments.input)) {}

  /// Calls `work(values, is_inside)` for each tap in turn, with the input's channels that `source_of` gives
  /// for the thread's own. Taps in the padding are `padding`.
  template <bool are_neighbours>
  void for_each_tap(float padding, const auto& source_of, const auto& work) const {
    const auto walk = [&]<int unrolled>(const auto& read) {
      this->template walk<0, unrolled>(corner.offset, true, [&](int64_t offset, bool is_inside) {
        Pack<T, count> values;
#pragma unroll
        for (int i = 0; i < count; ++i) values[i] = convert<T>(padding);
        if (is_inside) values = read(input_ + offset);
        work(convert<float>(values), is_inside);
      });
    };
    if (are_neighbours && reinterpret_cast<std::uint64_t>(input_) % alignof(Pack<T, count>) == 0) {
      return walk.template operator()<last_taps>(
          [&](const T* tap) { return *reinterpret_cast<const Pack<T, count>*>(tap + channel); });
    }
    int64_t sources[count];
#pragma unroll
    for (int i = 0; i < count; ++i) sources[i] = source_of(channel + i);
    walk.template operator()<0>([&](const T* tap) {
      Pack<T, count> values;
#pragma unroll
      for (int i = 0; i < count; ++i) values[i] = tap[sources[i]];
      return values;
    });
  }

  template <class Tape>
  Finisher<Tape, float, count> finisher(const WindowArguments& arguments, const Run& run) const {
    return {run, arguments.origins, after<Strided<2>[Tape::inputs]>(sliding),
            Position<2> { position, channel }, count};
  }

  const Sliding<axes>& sliding;
  const int64_t position;
  const int64_t channel;
  const Corner<axes> corner;

 private:
  template <int axis, int unrolled>
  void walk(int64_t offset, bool is_inside, const auto& work) const {
    if constexpr (axis == axes) {
      work(offset, is_inside);
    } else {
      constexpr bool is_unrolled = axis == axes - 1 && unrolled > 0;
      const Slide& slide = sliding.slides[axis];
#pragma unroll(is_unrolled ? unrolled : 1)
      for (int64_t tap = 0; tap < (is_unrolled ? unrolled : slide.taps.size); ++tap) {
        const int64_t step = tap * slide.dilation;
        walk<axis + 1, unrolled>(offset + step * slide.pitch,
                                 is_inside & sliding.is_inside(axis, corner.at[axis] + step), work);
      }
    }
  }

  const T* input_;
};

/// A convolution whose groups are too small for a matrix product. In a depthwise one they are single
/// channels.
template <class Tape, class T, class Weight, int count, int axes, int last_taps, bool is_depthwise>
void channelwise(const WindowArguments& conv, const Run& run) {
  enter();
  for_each_index(conv.packs, [&](int64_t index) {
    const Window<T, count, axes, last_taps> window(conv, run, index);
    auto finisher = window.template finisher<Tape>(conv, run);
    finisher.load_bias(conv.bias ? run.resolve<const float>(conv.bias) + window.channel : nullptr);
    const Weight* filter = run.resolve<const Weight>(conv.filter) + window.channel;
    Pack<float, count> sums{};
#pragma unroll 1
    for (int input = 0; input < (is_depthwise ? 1 : conv.group_inputs); ++input) {
      const auto source_of = [&](int64_t channel) {
        return is_depthwise ? channel : channel / conv.group_outputs * conv.group_inputs + input;
      };
      window.template for_each_tap<is_depthwise>(0, source_of, [&](const auto& values, bool /*is_inside*/) {
        const auto weights = *reinterpret_cast<const Pack<Weight, count>*>(filter);
#pragma unroll
        for (int i = 0; i < count; ++i) sums[i] += values[i] * convert<float>(weights[i]);
        filter += conv.filter_pitch;
      });
    }
    finisher.finish(sums, finisher.fetch(0), 0);
  });
}

template <int axes>
int64_t taps_within_padding(const Sliding<axes>& sliding, const Corner<axes>& corner) {
  int64_t taps = 1;
#pragma unroll
  for (int axis = 0; axis < axes; ++axis) {
    const Slide& slide = sliding.slides[axis];
    const int64_t room = at_least(slide.inputs + slide.pad_after - corner.at[axis], int64_t{0});
    const bool fits = (slide.taps.size - 1) * slide.dilation < room;
    taps *= fits ? slide.taps.size : long_quotient(room + slide.dilation - 1, slide.dilation);
  }
  return taps;
}

template <math::Pooling pooling, class T, class Output, int count, int axes, int last_taps>
void pool(const WindowArguments& pool, const Run& run) {
  constexpr bool is_max = pooling == math::Pooling::max;
  constexpr float nothing = is_max ? math::lowest<float> : 0;
  auto* const output = run.resolve<Output>(after<Strided<2>>(after<Sliding<axes>>(pool)).head.address);
  enter();
  for_each_index(pool.packs, [&](int64_t index) {
    const Window<T, count, axes, last_taps> window(pool, run, index);
    Pack<float, count> results;
#pragma unroll
    for (int i = 0; i < count; ++i) results[i] = nothing;
    int64_t taps = 0;
    const auto same = [](int64_t channel) { return channel; };
    window.template for_each_tap<true>(nothing, same, [&](const auto& values, bool is_inside) {
#pragma unroll
      for (int i = 0; i < count; ++i)
        results[i] = is_max ? larger(results[i], values[i]) : results[i] + values[i];
      taps += is_inside;
    });
    if constexpr (pooling == math::Pooling::average_with_padding)
      taps = taps_within_padding(window.sliding, window.corner);
#pragma unroll
    for (int i = 0; i < count && !is_max; ++i) results[i] /= taps;
    store(convert<Output>(results), output + index * count);
  });
}

}  // namespace supple::cuda
