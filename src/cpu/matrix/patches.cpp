#include "cpu/matrix/patches.hpp"

#include <utility>

#include "cpu/matrix/window_rows.hpp"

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

Patches::Patches(const Windows& windows, const math::Conv& conv, Form form, const Tiles& tiles,
                 const Schedule& schedule, runtime::Binder& binder)
    : windows_(windows),
      channels_(conv.input_channels >> int{form.in_pairs}),
      is_plain_(form.is_plain),
      schedule_(schedule) {
  const int64_t group_inputs = channels_ / conv.groups;
  const int64_t group_outputs = conv.output_channels / conv.groups;
  input_ = {form.in_pairs ? DataType::float32 : conv.input.type, windows, channels_, schedule_, binder};
  shape_.depth = group_inputs;
  if (windows.is_pointwise()) return;

  const int threads = schedule_.threads();
  held_ = {binder, threads};
  if (is_plain_) {
    shape_.depth *= windows.taps();
    shape_.matrix.stride = round_up(shape_.depth, line_floats);
    matrix_ = {binder, threads, schedule_.most_rows() * shape_.matrix.stride};
    return;
  }
  const Windows::Axis& axis = windows.last();
  const bool is_short = channels_ < channels_for_own_segment || tiles.is_narrow(group_outputs, channels_);
  if (conv.groups == 1 && is_short && axis.dilation == 1) {
    taps_per_segment_ = std::max<int64_t>(axis.used.size(), 1);
  }
  shape_.depth *= taps_per_segment_;
  shape_.segments = windows.used_taps() / taps_per_segment_;
  if (windows.used_taps() != windows.taps() && shape_.segments > 0) {
    int64_t* meets = binder.table<int64_t>(shape_.segments);
    for (int64_t segment = 0; segment < shape_.segments; ++segment) {
      meets[segment] = index_of(windows, segment * taps_per_segment_) * group_inputs;
    }
    shape_.meets = meets;
  }
  const int64_t entries = shape_.segments * schedule_.most_rows();
  const int64_t copies = taps_per_segment_ > 1 && windows.leaves_input_along_last_axis() ? entries : 0;
  table_ = {binder, threads, entries};
  copies_ = {binder, threads, (1 + copies) * channels_ * taps_per_segment_};
}

Left Patches::gather(const float* input, const Schedule::Task& task, const Stream& stream) const {
  Left left = shape_;
  left.rows = task.rows.size();
  if (windows_.is_pointwise()) {
    left.matrix = {input + task.rows.begin * channels_, channels_};
    return left;
  }
  const bool is_new = held_.change_to(task.rows, stream, task.thread);
  if (is_plain_) {
    float* matrix = matrix_.of(stream, task.thread);
    constexpr int64_t width = sizeof(float);
    if (is_new) {
      copy_windows(windows_,
                   {reinterpret_cast<const std::uint8_t*>(input), channels_ * width, channels_ * width},
                   task.rows, {reinterpret_cast<std::uint8_t*>(matrix), left.matrix.stride * width});
    }
    left.matrix.data = matrix;
    return left;
  }
  const float** table = table_.of(stream, task.thread);
  float* padding = copies_.of(stream, task.thread);
  if (is_new) fill_table(input, task.rows, table, padding);
  left.table = table;
  left.padding = padding;
  return left;
}

void Patches::fill_table(const float* input, Range rows, const float** table, float* padding) const {
  const Windows::Axis& axis = windows_.last();
  const int64_t channels = channels_;
  const int64_t step = axis.stride * channels;
  const int64_t length = channels * taps_per_segment_;
  float* copy = std::fill_n(padding, length, 0.0F);

  windows_.for_each_span(rows, [&](const Span& span) {
    const auto point = [entries = table + span.position - rows.begin, pitch = rows.size(),
                        count = span.count](int64_t segment, const float* first, int64_t stride) {
      for (int64_t i = 0; i < count; ++i) entries[segment * pitch + i] = first + i * stride;
    };
    const auto& along = span.axes[windows_.rank() - 1];
    const int64_t inside = along.end_tap - along.first_tap;
    int64_t segment = 0;
    const auto pad_until = [&](int64_t end) {
      while (segment < end) point(segment++, padding, 0);
    };
    windows_.for_each_line(span, [&](Line line) {
      const float* first = input + line.input * channels;
      if (taps_per_segment_ == 1) {
        pad_until(line.used);
        for (int64_t i = 0; i < inside; ++i) point(segment++, first + i * axis.dilation * channels, step);
        return;
      }
      if (inside < taps_per_segment_) {
        std::fill_n(copy, length, 0.0F);
        std::copy_n(first, inside * channels, copy + (along.first_tap - axis.used.begin) * channels);
        first = std::exchange(copy, copy + length);
      }
      pad_until(line.used / taps_per_segment_);
      point(segment++, first, step);
    });
    pad_until(shape_.segments);
  });
}

}  // namespace supple::cpu
