#pragma once

#include <span>

#include "cpu/matrix/schedule.hpp"
#include "cpu/matrix/scratch.hpp"
#include "cpu/matrix/tile.hpp"
#include "cpu/matrix/windowed_input.hpp"

namespace supple::cpu {

struct Tap {
  int64_t offset;  ///< Of what it reads for its span's first output, in floats.
  int64_t index;   ///< Among all of a window's taps.
};

/// A span of outputs with the taps that lie inside the input.
struct ListedSpan {
  Range positions;
  std::span<const Tap> taps;
  float taps_within_padding;  ///< Counting those in the stated padding too.
};

/// What a block of outputs reads.
struct SpanBlock {
  const float* input = nullptr;
  int64_t step = 0;  ///< From one output's window to the next in a span, in floats.
  std::span<const ListedSpan> spans;
  /// The taps along the last axis, if each reads what the next output's previous tap does; otherwise 0.
  int64_t shared_taps = 0;
};

/// Sliding windows for kernels that do too little at each tap to repay a table entry for each output. Each
/// thread lists the spans of its own block of outputs.
class Spans {
 public:
  /// The work is that of `outputs` channels, which each read `group_inputs` of the `inputs` at each tap.
  struct Channels {
    int64_t inputs = 0;
    int64_t outputs = 0;
    int64_t group_inputs = 1;
  };

  Spans(const Windows& windows, DataType type, int64_t batch, const Channels& channels, const Tiles& tiles,
        int threads, runtime::Binder& binder);

  const Windows& windows() const { return windows_; }
  const Schedule& schedule() const { return schedule_; }

  /// Calls `function(block, task)` for each task.
  template <class Function>
  void run(math::Address input, Stream& stream, const Function& function) const {
    input_.forget(stream);
    block_in_lists_.forget(stream, schedule_.threads());
    schedule_.run(stream.pool(), [&](const Schedule::Task& task) {
      const math::Window& axis = windows_.last();
      function(SpanBlock{input_.of(input, windows_, task, stream), axis.stride * channels_,
                         list(task, stream), axis.stride == axis.dilation ? axis.size : 0},
               task);
    });
  }

 private:
  std::span<const ListedSpan> list(const Schedule::Task& task, const Stream& stream) const;

  Windows windows_;
  int64_t channels_;
  Schedule schedule_;
  WindowedInput input_;
  PerThread<int64_t> span_count_;
  PerThread<ListedSpan> spans_;
  PerThread<Tap> taps_;
  LastBlock block_in_lists_;
};

}  // namespace supple::cpu
