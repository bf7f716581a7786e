#pragma once

// Which input each output of a convolution or a pooling reads. Inputs and outputs are counted in positions
// over the whole batch, without their channels.

#include <string>

#include "base/memory.hpp"
#include "cpu/matrix/range.hpp"
#include "math/kernels.hpp"
#include "runtime/kernel.hpp"

namespace supple::cpu {

/// `windows` without the axes of length 1 at either end, along which nothing slides. Never empty.
math::Array<math::Window> sliding_axes(math::Array<math::Window> windows);

/// How many of a window's taps lie below `limit`, if the first lies at `start`.
inline int64_t taps_below(const math::Window& window, int64_t start, int64_t limit) {
  if (start >= limit) return 0;
  return std::min(window.size,
                  window.dilation == 1 ? limit - start : divide_up(limit - start, window.dilation));
}

/// Neighbouring outputs along the last axis, whose windows have the same taps inside the input.
struct Span {
  int64_t position;  ///< Of the first output.
  int64_t count;
  int64_t item;  ///< Of the batch.
  struct {
    int64_t output;
    int64_t first_tap;
    int64_t end_tap;
  } axes[max_rank];
};

/// A window's taps along the last axis, from the first that lies inside the input.
struct Line {
  int64_t index = 0;  ///< Of that tap, among all of the window's.
  int64_t used = 0;   ///< Likewise, among the used ones.
  int64_t input = 0;  ///< What it reads for a span's first output.
};

class Windows {
 public:
  struct Axis : math::Window {
    Range used;  ///< The other taps lie in the padding for every output.
  };

  Windows(math::Array<math::Window> windows, runtime::Binder& binder);

  int64_t rank() const { return axes_.size; }
  const Axis& operator[](int64_t axis) const { return axes_[axis]; }
  const Axis& last() const { return axes_.back(); }

  int64_t outputs_per_item() const { return outputs_; }

  int64_t used_taps() const { return used_taps_; }

  int64_t taps() const { return taps_; }
  bool leaves_input_along_last_axis() const { return last().pad_before > 0 || inner_end_ < last().output; }

  /// Whether each output reads just the input at its own position.
  bool is_pointwise() const { return is_pointwise_; }

  /// A stretch of the input that holds all that these outputs read.
  Range inputs_of(Range outputs) const;

  std::string describe() const;

  template <class Visit>
  void for_each_span(Range positions, const Visit& visit) const {
    Span span;
    for (start(span, positions); span.position < positions.end; advance(span, positions.end)) visit(span);
  }

  /// Visits, in order, the lines that have a tap inside the input.
  template <class Visit>
  void for_each_line(const Span& span, const Visit& visit) const {
    const auto& along = span.axes[rank() - 1];
    if (along.first_tap >= along.end_tap) return;
    const auto finish = [&](Line line) { visit(extend(line, span, rank() - 1, along.first_tap)); };
    if (rank() == 1) return finish({0, 0, span.item});
    walk(span, 0, {0, 0, span.item}, finish);
  }

 private:
  void start(Span& span, Range positions) const;
  void advance(Span& span, int64_t end) const;
  void measure(Span& span, int64_t first_axis, int64_t end) const;

  Line extend(Line outer, const Span& span, int64_t index, int64_t tap) const {
    const Axis& axis = axes_[index];
    return {outer.index * axis.size + tap, outer.used * axis.used.size() + tap - axis.used.begin,
            outer.input * axis.input + span.axes[index].output * axis.stride + tap * axis.dilation -
                axis.pad_before};
  }

  template <class Visit>
  void walk(const Span& span, int64_t axis, Line outer, const Visit& visit) const {
    for (int64_t tap = span.axes[axis].first_tap; tap < span.axes[axis].end_tap; ++tap) {
      const Line inner = extend(outer, span, axis, tap);
      axis + 2 == rank() ? visit(inner) : walk(span, axis + 1, inner, visit);
    }
  }

  math::Array<Axis> axes_;
  int64_t outputs_ = 1;

  int64_t taps_ = 1;
  int64_t used_taps_ = 1;
  int64_t inner_end_ = 0;  // Along the last axis, the first output whose window passes the input's end.

  bool is_pointwise_ = true;
};

}  // namespace supple::cpu
