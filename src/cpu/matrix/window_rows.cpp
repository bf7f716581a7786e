#include "cpu/matrix/window_rows.hpp"

#include <cstring>

namespace supple::cpu {

void copy_windows(const Windows& windows, WindowBytes source, Range outputs, Rows<std::uint8_t> target) {
  const int64_t own = source.taken;
  const int64_t pitch = target.stride;
  const int64_t step = windows.last().stride * source.pitch;
  const int64_t tap_step = windows.last().dilation * source.pitch;
  windows.for_each_span(outputs, [&](const Span& span) {
    std::uint8_t* first = target.data + (span.position - outputs.begin) * pitch;
    const int64_t count = span.count;
    int64_t inside = 1;
    for (int64_t axis = 0; axis < windows.rank(); ++axis)
      inside *= std::max<int64_t>(span.axes[axis].end_tap - span.axes[axis].first_tap, 0);
    if (inside < windows.taps()) std::memset(first, source.padding, count * pitch);

    // Neighbouring taps are usually adjacent in memory.
    const auto& along = span.axes[windows.rank() - 1];
    const int64_t taps = along.end_tap - along.first_tap;
    const int64_t runs = tap_step == own ? 1 : taps;
    const int64_t length = tap_step == own ? taps * own : own;
    windows.for_each_line(span, [&](Line line) {
      for (int64_t run = 0; run < runs; ++run) {
        std::uint8_t* to = first + (line.index + run) * own;
        const std::uint8_t* from = source.input + line.input * source.pitch + run * tap_step;
        for (int64_t i = 0; i < count; ++i) copy_bytes(to + i * pitch, from + i * step, length);
      }
    });
  });
}

}  // namespace supple::cpu
