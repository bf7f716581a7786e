#pragma once

// Windows that mix few channels or none, and so put channels in the lanes of a vector: pooling, and
// convolutions whose groups are narrower than a vector.

#include "cpu/matrix/epilogue.hpp"
#include "cpu/matrix/panels.hpp"
#include "cpu/matrix/schedule.hpp"
#include "cpu/matrix/scratch.hpp"
#include "cpu/matrix/windows.hpp"

namespace supple::cpu {

/// What the outputs of one span read.
struct SpanInput {
  const float* data = nullptr;
  int64_t channels = 0;
  int64_t step = 0;  ///< From one output's window to the next, in floats.
  std::span<const Tap> taps;
  Range positions;
};

struct GroupShape {
  int64_t inputs = 0;
  int64_t outputs = 0;

  /// Whether the outputs in one vector read only inputs that fit in one vector too.
  bool fits_in(int64_t lanes) const { return outputs < lanes && lanes % outputs == 0 && inputs <= outputs; }
};

struct Channelwise {
  /// `panels` are packed as if all output channels were one group. Leaves the output's tape to the caller.
  void (*convolve)(const SpanInput& input, GroupShape group, std::span<const Panel> panels,
                   const Output& output);
  void (*take_max)(const SpanInput& input, float* output);
  void (*take_average)(const SpanInput& input, float divisor, float* output);

  /// Those of the instruction set in use.
  static const Channelwise& chosen();
};

/// Cuts the outputs into tasks, and hands each span's taps to a function.
class SpanSchedule {
 public:
  SpanSchedule() = default;
  SpanSchedule(const Windows& windows, int64_t batch, int64_t work_per_tap, int threads,
               runtime::Binder& binder);

  int64_t task_count() const { return positions_.count; }

  /// Calls `visit(span, input)` for each span, and then `finish(positions)` for each task.
  template <class Visit, class Finish>
  void run(const Windows& windows, const float* input, int64_t channels, Stream& stream, const Visit& visit,
           const Finish& finish) const {
    run_tasks(stream.pool(), parallel_, positions_.count, [&](int64_t task, int thread) {
      Tap* taps = taps_.of(stream, thread);
      windows.for_each_span(positions_[task], [&](const Span& span) {
        visit(span, SpanInput{input,
                              channels,
                              windows.last().stride * channels,
                              {taps, taps + windows.list_taps(span, taps)},
                              {span.position, span.position + span.count}});
      });
      finish(positions_[task]);
    });
  }

 private:
  Pieces positions_;
  bool parallel_ = false;
  PerThread<Tap> taps_;
};

}  // namespace supple::cpu
