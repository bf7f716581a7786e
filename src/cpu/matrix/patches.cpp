#include "cpu/matrix/patches.hpp"

#include <utility>

namespace supple::cpu {
namespace {

/// With fewer channels, a segment of one tap would be too short for the tile. Neighbouring taps are adjacent
/// in memory, so a whole line of them then makes one segment.
constexpr int64_t channels_for_own_segment = 32;

/// The index among all taps of the one numbered `used`.
int64_t index_of(const Windows& windows, int64_t used) {
  int64_t index = 0;
  for (int64_t axis = windows.rank() - 1, pitch = 1; axis >= 0; pitch *= windows[axis--].size) {
    const Range taps = windows[axis].used;
    index += (taps.begin + used % taps.size()) * pitch;
    used /= taps.size();
  }
  return index;
}

}  // namespace

Patches::Patches(const math::Conv& conv, const Windows& windows, runtime::Binder& binder, int threads,
                 int64_t most_rows)
    : channels_(conv.input_channels) {
  const int64_t group_channels = channels_ / conv.groups;
  shape_.depth = group_channels;
  if (windows.is_pointwise()) return;

  if (conv.groups == 1 && windows.last().dilation == 1 && channels_ < channels_for_own_segment) {
    taps_per_segment_ = std::max<int64_t>(windows.last().used.size(), 1);
  }
  shape_.depth *= taps_per_segment_;
  shape_.segments = windows.used_taps() / taps_per_segment_;
  if (windows.used_taps() != windows.taps() && shape_.segments > 0) {
    int64_t* meets = binder.table<int64_t>(shape_.segments);
    for (int64_t segment = 0; segment < shape_.segments; ++segment) {
      meets[segment] = index_of(windows, segment * taps_per_segment_) * group_channels;
    }
    shape_.meets = meets;
  }
  const int64_t entries = shape_.segments * most_rows;
  table_ = {binder, threads, entries};
  copies_ = {binder, threads, channels_ * taps_per_segment_ * (taps_per_segment_ > 1 ? 1 + entries : 1)};
}

Left Patches::gather(const Windows& windows, const float* input, Range rows, const Stream& stream,
                     int thread) const {
  Left left = shape_;
  left.rows = rows.size();
  if (windows.is_pointwise()) {
    left.matrix = {input + rows.begin * channels_, channels_};
    return left;
  }
  const float** table = table_.of(stream, thread);
  left.table = table;

  const Windows::Axis& axis = windows.last();
  const int64_t step = axis.stride * channels_;
  const int64_t length = channels_ * taps_per_segment_;
  float* const zeros = copies_.of(stream, thread);
  float* copy = zeros + length;
  std::fill_n(zeros, length, 0.0F);
  std::fill_n(table, left.segments * left.rows, zeros);

  windows.for_each_span(rows, [&](const Span& span) {
    const auto& along = span.axes[windows.rank() - 1];
    const int64_t inside = along.end_tap - along.first_tap;
    const auto point = [&](int64_t segment, const float* first) {
      const float** entries = table + segment * left.rows + span.position - rows.begin;
      for (int64_t i = 0, count = span.count; i < count; ++i) entries[i] = first + i * step;
    };
    windows.for_each_line(span, [&](Tap tap) {
      const float* first = input + tap.input * channels_;
      if (taps_per_segment_ == 1) {
        for (int64_t i = 0; i < inside; ++i) point(tap.used + i, first + i * axis.dilation * channels_);
        return;
      }
      if (inside < taps_per_segment_) {
        std::fill_n(copy, length, 0.0F);
        std::copy_n(first, inside * channels_, copy + (along.first_tap - axis.used.begin) * channels_);
        first = std::exchange(copy, copy + length);
      }
      point(tap.used / taps_per_segment_, first);
    });
  });
  return left;
}

}  // namespace supple::cpu
