#include "cpu/matrix/windows.hpp"

#include "base/error.hpp"

namespace supple::cpu {
namespace {

Range taps_inside(const math::Window& window, int64_t output) {
  const int64_t start = output * window.stride - window.pad_before;
  return {taps_below(window, start, 0), taps_below(window, start, window.input)};
}

}  // namespace

math::Array<math::Window> sliding_axes(math::Array<math::Window> windows) {
  const auto is_still = [](const math::Window& window) {
    return window.input == 1 && window.output == 1 && window.size == 1 && window.pad_before == 0;
  };
  while (windows.size > 1 && is_still(windows.back())) --windows.size;
  while (windows.size > 1 && is_still(windows[0])) windows = {windows.data + 1, windows.size - 1};
  return windows;
}

Windows::Windows(math::Array<math::Window> windows, runtime::Binder& binder) {
  windows = sliding_axes(windows);
  Axis* axes = binder.table<Axis>(windows.size);
  axes_ = {axes, windows.size};
  for (const math::Window& window : windows) {
    const Range used{taps_inside(window, window.output - 1).begin, taps_inside(window, 0).end};
    *axes++ = {window, used};
    outputs_ *= window.output;
    require<RunError>(!__builtin_mul_overflow(taps_, window.size, &taps_) && taps_ <= max_size,
                      "a sliding window has more than {} taps", max_size);

    used_taps_ *= used.size();
    is_pointwise_ &=
        window.size == 1 && window.stride == 1 && window.pad_before == 0 && window.output == window.input;
  }
  const int64_t room = last().input + last().pad_before - (last().size - 1) * last().dilation;
  inner_end_ = room > 0 ? std::min(divide_up(room, last().stride), last().output) : 0;
}

Range Windows::inputs_of(Range outputs) const {
  if (is_pointwise_) return outputs;
  const Axis& axis = axes_[0];
  int64_t slice = 1;
  for (int64_t inner = 1; inner < rank(); ++inner) slice *= axes_[inner].input;
  const auto input_at = [&](int64_t output, int64_t reach) {
    const int64_t start = output % outputs_ / (outputs_ / axis.output) * axis.stride - axis.pad_before;
    return (output / outputs_ * axis.input + std::clamp<int64_t>(start + reach, 0, axis.input)) * slice;
  };
  return {input_at(outputs.begin, 0), input_at(outputs.end - 1, (axis.size - 1) * axis.dilation + 1)};
}

std::string Windows::describe() const {
  const auto list = [&](int64_t math::Window::*member) {
    std::string text;
    for (const Axis& axis : axes_) text += fmt::format("{}{}", text.empty() ? "" : "x", axis.*member);
    return text;
  };
  return fmt::format("input={} output={} size={} stride={} dilation={} pad={}", list(&Axis::input),
                     list(&Axis::output), list(&Axis::size), list(&Axis::stride), list(&Axis::dilation),
                     list(&Axis::pad_before));
}

void Windows::start(Span& span, Range positions) const {
  span.position = positions.begin;
  int64_t rest = positions.begin;
  for (int64_t axis = rank() - 1; axis >= 0; --axis) {
    span.axes[axis].output = rest == 0 ? 0 : rest % axes_[axis].output;
    if (rest != 0) rest /= axes_[axis].output;
  }
  span.item = rest;
  measure(span, 0, positions.end);
}

void Windows::advance(Span& span, int64_t end) const {
  span.position += span.count;
  if (span.position == end) return;
  int64_t axis = rank() - 1;
  span.axes[axis].output += span.count;
  while (span.axes[axis].output == axes_[axis].output) {
    span.axes[axis].output = 0;
    if (axis == 0) {
      ++span.item;
      break;
    }
    ++span.axes[--axis].output;
  }
  measure(span, axis, end);
}

void Windows::measure(Span& span, int64_t first_axis, int64_t end) const {
  for (int64_t axis = first_axis; axis < rank(); ++axis) {
    const Range taps = taps_inside(axes_[axis], span.axes[axis].output);
    span.axes[axis].first_tap = taps.begin;
    span.axes[axis].end_tap = taps.end;
  }
  const auto& along = span.axes[rank() - 1];
  const bool is_inner = along.first_tap == 0 && along.output < inner_end_;
  span.count = is_inner ? std::min(inner_end_ - along.output, end - span.position) : 1;
}

}  // namespace supple::cpu
