#include "cpu/matrix/spans.hpp"

namespace supple::cpu {
namespace {

float taps_within_padding(const Windows& windows, const Span& span) {
  float taps = 1;
  for (int64_t index = 0; index < windows.rank(); ++index) {
    const math::Window& axis = windows[index];
    const int64_t start = span.axes[index].output * axis.stride - axis.pad_before;
    taps *= static_cast<float>(taps_below(axis, start, axis.input + axis.pad_after));
  }
  return taps;
}

}  // namespace

Spans::Spans(const Windows& windows, DataType type, int64_t batch, const Channels& channels,
             const Tiles& tiles, int threads, runtime::Binder& binder)
    : windows_(windows), channels_(channels.inputs) {
  int64_t most_taps = 1;
  for (int64_t axis = 0; axis < windows.rank(); ++axis) {
    most_taps *= std::min(windows[axis].used.size(), windows[axis].input);
  }
  // Each step takes a load of its own, so it costs several of the tile's.
  schedule_ = {{.rows = batch * windows.outputs_per_item(),
                .columns = tiles.padded(channels.outputs),
                .depth = 4 * most_taps * channels.group_inputs,
                .panels = divide_up(channels.outputs, tiles.panel_columns),
                .most_rows = std::clamp<int64_t>(8192 / (most_taps + 1), 8, 256)},
               threads};
  threads = schedule_.threads();
  input_ = {type, windows, channels_, schedule_, binder};
  span_count_ = {binder, threads, 1};
  spans_ = {binder, threads, schedule_.most_rows()};
  taps_ = {binder, threads, schedule_.most_rows() * most_taps};
  block_in_lists_ = {binder, threads};
}

std::span<const ListedSpan> Spans::list(const Schedule::Task& task, const Stream& stream) const {
  ListedSpan* spans = spans_.of(stream, task.thread);
  int64_t& count = *span_count_.of(stream, task.thread);
  if (block_in_lists_.change_to(task.rows, stream, task.thread)) {
    count = 0;
    Tap* next = taps_.of(stream, task.thread);
    windows_.for_each_span(task.rows, [&](const Span& span) {
      const Tap* first = next;
      const auto& along = span.axes[windows_.rank() - 1];
      windows_.for_each_line(span, [&next, channels = channels_, dilation = windows_.last().dilation,
                                    taps = along.end_tap - along.first_tap](Line line) {
        for (int64_t i = 0; i < taps; ++i) *next++ = {(line.input + i * dilation) * channels, line.index + i};
      });
      spans[count++] = {
          {span.position, span.position + span.count}, {first, next}, taps_within_padding(windows_, span)};
    });
  }
  return {spans, spans + count};
}

}  // namespace supple::cpu
