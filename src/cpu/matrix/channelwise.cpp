#include "cpu/matrix/channelwise.hpp"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matrix/channelwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matrix/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

struct Depthwise;

/// Works out a block for some channels. `Work` says how to `start`, `add` a tap to, and `finish` a tile.
template <int vectors, class Work>
class Walk {
 public:
  static HWY_NOINLINE void run(const SpanBlock& block, const Work& shared_work) {
    const Work work = shared_work;
    for (const ListedSpan& span : block.spans) {
      const float* input = block.input + work.first_input;
      int64_t position = span.positions.begin;
      if constexpr (std::is_same_v<Work, Depthwise>) {
        const int64_t done = work.slide(block, span, vectors);
        position += done;
        input += done * block.step;
      }
      for (; position + 4 <= span.positions.end; position += 4, input += 4 * block.step)
        tile<4>(work, span, {input, block.step}, position);
      if (position + 2 <= span.positions.end) {
        tile<2>(work, span, {input, block.step}, position);
        position += 2;
        input += 2 * block.step;
      }
      if (position < span.positions.end) tile<1>(work, span, {input, block.step}, position);
    }
  }

 private:
  template <int rows>
  static HWY_INLINE void tile(const Work& work, const ListedSpan& span, Rows<const float> input,
                              int64_t position) {
    Sums<rows, vectors> sums;
    work.start(sums);
    for (const Tap& tap : span.taps) work.add(sums, {input.data + tap.offset, input.stride}, tap.index);
    work.finish(sums, span, position);
  }
};

template <class Work>
void walk(const SpanBlock& block, int64_t columns, const Work& work) {
  with_vectors_for(columns, [&](auto vectors) HWY_ATTR { Walk<vectors, Work>::run(block, work); });
}

constexpr int64_t lanes_in_last(int64_t columns) { return (columns - 1) % lanes + 1; }

/// Each output reads the input channel of its own number.
struct Depthwise {
  Depthwise(const Panel& panel, const Output& output)
      : first_input(panel.column),
        last(lanes_in_last(panel.columns)),
        weights(panel.matrix.elements()),
        bias(Rows<const float>{output.bias, 0}.from(0, panel.column)),
        addend(output.addend.from(0, panel.column)),
        ending(output.ending),
        target(output.target.from(0, panel.column)) {}

  HWY_INLINE void start(auto& sums) const { sums.start(bias, last); }
  HWY_INLINE void finish(auto& sums, const ListedSpan& /*span*/, int64_t row) const {
    sums.finish(addend.from(row, 0), ending, target.from(row, 0), last);
  }

  template <int rows, int vectors>
  HWY_INLINE void add(Sums<rows, vectors>& sums, Rows<const float> x, int64_t tap) const {
    SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
      const Floats factors = load(weights + (tap * vectors + v) * lanes);
      SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
        sums.at[r][v] = hn::MulAdd(sums.read(x.data + r * x.stride, v, last), factors, sums.at[r][v]);
      }
    }
  }

  /// Does the first outputs of a span a faster way, if there is one, and returns how many. A span of several
  /// outputs has whole lines of taps.
  HWY_INLINE int64_t slide(const SpanBlock& block, const ListedSpan& span, int vectors) const {
    if (span.positions.size() < sliding_rows) return 0;
    switch (block.shared_taps) {
      case 3: return slide_lines<3>(block, span, vectors);
      case 5: return slide_lines<5>(block, span, vectors);
      case 7: return slide_lines<7>(block, span, vectors);
      default: return 0;
    }
  }

  /// Neighbouring outputs share their inputs, which are loaded once for all the taps of a line.
  template <int taps>
  HWY_NOINLINE int64_t slide_lines(const SpanBlock& block, const ListedSpan& span, int vectors) const {
    const int64_t step = block.step;
    const int64_t total = span.positions.size() / sliding_rows * sliding_rows;
    for (int64_t row = 0; row < total; row += sliding_rows) {
      for (int64_t column = 0; column < vectors * lanes; column += lanes) {
        const int64_t count = column + lanes < vectors * lanes ? lanes : last;
        Sums<sliding_rows, 1> sums;
        sums.start(bias.from(0, column), count);
        for (std::size_t line = 0; line < span.taps.size(); line += taps) {
          const Tap tap = span.taps[line];
          const float* x = block.input + first_input + tap.offset + row * step + column;
          Floats factors[taps];
          SUPPLE_UNROLLED for (int k = 0; k < taps; ++k) factors[k] =
              load(weights + (tap.index + k) * vectors * lanes + column);
          SUPPLE_UNROLLED for (int i = 0; i < sliding_rows + taps - 1; ++i, x += step) {
            const Floats value = load_first(x, bounded(count));
            SUPPLE_UNROLLED for (int k = 0; k < taps; ++k) {
              if (0 <= i - k && i - k < sliding_rows)
                sums.at[i - k][0] = hn::MulAdd(value, factors[k], sums.at[i - k][0]);
            }
          }
        }
        const int64_t position = span.positions.begin + row;
        sums.finish(addend.from(position, column), ending, target.from(position, column), count);
      }
    }
    return total;
  }

  static constexpr int sliding_rows = 8;

  int64_t first_input;
  int64_t last;
  const float* weights;
  Rows<const float> bias;
  Rows<const float> addend;
  Ending ending;
  Rows<float> target;
};

/// Each vector of outputs loads the inputs of its groups once, and shuffles them into place.
struct Grouped : Depthwise {
  Grouped(GroupShape group, const Panel& panel, const Output& output)
      : Depthwise(panel, output), inputs(group.inputs) {
    first_input = 0;
    int64_t start = panel.column / group.outputs * inputs;
    int64_t member = panel.column % group.outputs;
    for (int64_t column = 0; column < panel.columns; ++column) {
      Source& source = sources[column / lanes];
      if (column % lanes == 0) source.first = start;
      source.picks[column % lanes] = static_cast<std::int32_t>(start - source.first);
      source.count = start + inputs - source.first;
      if (++member == group.outputs) member = 0, start += inputs;
    }
  }

  template <int rows, int vectors>
  HWY_INLINE void add(Sums<rows, vectors>& sums, Rows<const float> x, int64_t tap) const {
    SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
      Floats channels[rows];
      SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
        channels[r] = load_first(x.data + r * x.stride + sources[v].first, bounded(sources[v].count));
      }
      auto picks = hn::LoadU(IntTag(), sources[v].picks);
      for (int64_t k = tap * inputs; k < (tap + 1) * inputs; ++k, picks += hn::Set(IntTag(), 1)) {
        const auto indices = hn::IndicesFromVec(FloatTag(), picks);
        const Floats factors = load(weights + (k * vectors + v) * lanes);
        SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
          sums.at[r][v] = hn::MulAdd(hn::TableLookupLanes(channels[r], indices), factors, sums.at[r][v]);
        }
      }
    }
  }

  /// The inputs of one vector, and where each lane's group starts among them.
  struct Source {
    int64_t first;
    int64_t count;
    std::int32_t picks[lanes];
  };

  int64_t inputs;
  Source sources[panel_vectors] = {};
};

void convolve(const SpanBlock& block, GroupShape group, const Panel& panel, const Output& output) {
  if (group.inputs == 1 && group.outputs == 1) return walk(block, panel.columns, Depthwise(panel, output));
  walk(block, panel.columns, Grouped(group, panel, output));
}

template <bool averages>
struct Pooling {
  HWY_INLINE void start(auto& sums) const {
    sums.clear(averages ? 0 : -std::numeric_limits<float>::infinity());
  }

  template <int rows, int vectors>
  HWY_INLINE void add(Sums<rows, vectors>& sums, Rows<const float> x, int64_t /*tap*/) const {
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
        const Floats value = sums.read(x.data + r * x.stride, v, last);
        Floats& sum = sums.at[r][v];
        sum = averages ? sum + value : hn::IfThenElse(sum == sum, at_least(value, sum), sum);
      }
    }
  }

  template <int rows, int vectors>
  HWY_INLINE void finish(Sums<rows, vectors>& sums, const ListedSpan& span, int64_t row) const {
    if constexpr (averages) {
      const Floats divisor =
          broadcast(counts_padding ? span.taps_within_padding : static_cast<float>(span.taps.size()));
      SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
        SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) sums.at[r][v] /= divisor;
      }
    }
    sums.finish({}, {}, target.from(row, first_input), last);
  }

  int64_t first_input;
  int64_t last;
  Rows<float> target;
  bool counts_padding = false;
};

void pool(const SpanBlock& block, math::Pooling pooling, Range channels, Rows<float> output) {
  const int64_t last = lanes_in_last(channels.size());
  if (pooling == math::Pooling::max)
    return walk(block, channels.size(), Pooling<false>{channels.begin, last, output});
  walk(block, channels.size(),
       Pooling<true>{channels.begin, last, output, pooling == math::Pooling::average_with_padding});
}

}  // namespace

const Channelwise& channelwise() {
  static constexpr Channelwise table{convolve, pool};
  return table;
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(channelwise);

const Channelwise& Channelwise::chosen() { return SUPPLE_DISPATCH(channelwise)(); }

}  // namespace supple::cpu
#endif
