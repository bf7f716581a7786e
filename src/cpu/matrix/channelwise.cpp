#include "cpu/matrix/channelwise.hpp"

#include <bit>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matrix/channelwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matrix/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

/// Calls `tile.run<rows>(first)` to cover `count` outputs.
template <int rows, class Tile>
HWY_INLINE void in_tiles(int64_t count, const Tile& tile) {
  int64_t first = 0;
  for (; first + rows <= count; first += rows) tile.template run<rows>(first);
  for (; first < count; ++first) tile.template run<1>(first);
}

/// `shuffled` unless each output reads the input channel of its own number.
template <int vectors, bool shuffled>
struct ConvolutionTile {
  const SpanInput& input;
  GroupShape group;
  const Panel& panel;
  const Output& output;

  template <int rows>
  HWY_INLINE void run(int64_t first) const {
    const int64_t last = panel.columns - (vectors - 1) * lanes;
    const int64_t position = input.positions.begin + first;
    Sums<rows, vectors> sums;
    sums.start(Rows<const float>{output.bias, 0}.from(0, panel.column), last);
    if constexpr (shuffled) {
      add_shuffled(sums, input.data + first * input.step, last);
    } else {
      add(sums, input.data + first * input.step + panel.column, last);
    }
    sums.finish(output.addend.from(position, panel.column), output.relu,
                output.target.from(position, panel.column), last);
  }

  template <int rows>
  HWY_INLINE void add(Sums<rows, vectors>& sums, const float* start, int64_t last) const {
    for (const Tap& tap : input.taps) {
      const float* x = start + tap.input * input.channels;
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
        const Floats weights = load(panel.matrix.floats() + (tap.index * vectors + v) * lanes);
        SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
          sums.at[r][v] = hn::MulAdd(sums.read(x + r * input.step, v, last), weights, sums.at[r][v]);
        }
      }
    }
  }

  template <int rows>
  HWY_INLINE void add_shuffled(Sums<rows, vectors>& sums, const float* start, int64_t last) const {
    // A group's outputs divide the lanes, so their number is a power of two.
    const int shift = std::countr_zero(static_cast<std::uint64_t>(group.outputs));
    const auto inputs_of = [&](int64_t outputs) { return (outputs >> shift) * group.inputs; };
    const auto group_starts =
        hn::ShiftRightSame(hn::Iota(IntTag(), 0), shift) * hn::Set(IntTag(), group.inputs);
    for (const Tap& tap : input.taps) {
      const float* x = start + tap.input * input.channels + inputs_of(panel.column);
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v, x += inputs_of(lanes)) {
        Floats channels[rows];
        SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
          channels[r] = load_first(x + r * input.step, inputs_of(v + 1 < vectors ? lanes : last));
        }
        for (int k = 0; k < group.inputs; ++k) {
          const auto picks = hn::IndicesFromVec(FloatTag(), group_starts + hn::Set(IntTag(), k));
          const Floats weights =
              load(panel.matrix.floats() + ((tap.index * group.inputs + k) * vectors + v) * lanes);
          SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
            sums.at[r][v] = hn::MulAdd(hn::TableLookupLanes(channels[r], picks), weights, sums.at[r][v]);
          }
        }
      }
    }
  }
};

template <bool shuffled>
void convolve_panels(const SpanInput& input, GroupShape group, std::span<const Panel> panels,
                     const Output& output) {
  for (const Panel& panel : panels) {
    with_vectors_for(panel.columns, [&](auto vectors) HWY_ATTR {
      in_tiles<4>(input.positions.size(), ConvolutionTile<vectors, shuffled>{input, group, panel, output});
    });
  }
}

void convolve(const SpanInput& input, GroupShape group, std::span<const Panel> panels, const Output& output) {
  const bool is_depthwise = group.inputs == 1 && group.outputs == 1;
  (is_depthwise ? convolve_panels<false> : convolve_panels<true>)(input, group, panels, output);
}

struct Maximum {
  static constexpr float identity = -std::numeric_limits<float>::infinity();
  HWY_INLINE Floats combine(Floats best, Floats x) const {
    return hn::IfThenElse(hn::IsNaN(x), x, at_least(best, x));
  }
  HWY_INLINE Floats finish(Floats best) const { return best; }
};

struct Average {
  static constexpr float identity = 0;
  float divisor;
  HWY_INLINE Floats combine(Floats sum, Floats x) const { return sum + x; }
  HWY_INLINE Floats finish(Floats sum) const { return sum / broadcast(divisor); }
};

template <int vectors, class Reducer>
struct PoolingTile {
  const SpanInput& input;
  Range channels;
  Reducer reducer;
  float* output;

  template <int rows>
  HWY_INLINE void run(int64_t first) const {
    const int64_t last = channels.size() - (vectors - 1) * lanes;
    Sums<rows, vectors> sums;
    sums.clear(Reducer::identity);
    for (const Tap& tap : input.taps) {
      const float* x = input.data + first * input.step + tap.input * input.channels + channels.begin;
      SUPPLE_UNROLLED for (int r = 0; r < rows; ++r, x += input.step) {
        SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
          sums.at[r][v] = reducer.combine(sums.at[r][v], sums.read(x, v, last));
        }
      }
    }
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) sums.at[r][v] = reducer.finish(sums.at[r][v]);
    }
    sums.finish({}, false,
                Rows<float>{output, input.channels}.from(input.positions.begin + first, channels.begin),
                last);
  }
};

template <class Reducer>
void pool(const SpanInput& input, Reducer reducer, float* output) {
  for (int64_t channel = 0; channel < input.channels; channel += panel_vectors * lanes) {
    const Range channels{channel, std::min(channel + panel_vectors * lanes, input.channels)};
    with_vectors_for(channels.size(), [&](auto vectors) HWY_ATTR {
      in_tiles<vectors <= 2 ? 4 : 2>(input.positions.size(),
                                     PoolingTile<vectors, Reducer>{input, channels, reducer, output});
    });
  }
}

void take_max(const SpanInput& input, float* output) { pool(input, Maximum(), output); }
void take_average(const SpanInput& input, float divisor, float* output) {
  pool(input, Average{divisor}, output);
}

}  // namespace

const Channelwise& channelwise() {
  static constexpr Channelwise table{convolve, take_max, take_average};
  return table;
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(channelwise);

const Channelwise& Channelwise::chosen() { return SUPPLE_DISPATCH(channelwise)(); }

SpanSchedule::SpanSchedule(const Windows& windows, int64_t batch, int64_t work_per_tap, int threads,
                           runtime::Binder& binder) {
  int64_t most_taps = 1;
  for (int64_t axis = 0; axis < windows.rank(); ++axis) {
    most_taps *= std::min(windows[axis].used.size(), windows[axis].input);
  }
  // Each tap takes a load of its own, and each output a store, so they cost several times the tile's steps.
  const double work_per_output =
      4.0 * static_cast<double>(most_taps + 2) * static_cast<double>(work_per_tap + 16);
  const int64_t positions = batch * windows.outputs_per_item();
  parallel_ = worth_sharing(work_per_output * static_cast<double>(positions));
  positions_ = Pieces::up_to(static_cast<int64_t>(work_per_task / work_per_output) + 4, positions, 4);
  taps_ = {binder, parallel_ ? threads : 1, most_taps};
}

}  // namespace supple::cpu
#endif
