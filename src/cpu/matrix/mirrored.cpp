#include "cpu/matrix/mirrored.hpp"

#include <cmath>

#include "cpu/matrix/signal.hpp"

namespace supple::cpu {
namespace {

constexpr int64_t fewest_taps = 32;
constexpr int64_t fewest_filters = 16;

/// How many filters come before the odd ones; nothing if they are not even, or the others not odd.
std::optional<int64_t> count_even(const math::ConstantView& view, const float* weights, int64_t axis) {
  const int64_t taps = view.sizes[2];
  const auto mirrors = [&](int64_t filter, float sign) {
    const auto tap = [&](int64_t k) { return weights[filter * view.strides[0] + k * view.strides[2]]; };
    for (int64_t k = axis - taps + 1; 2 * k < axis; ++k) {
      if (!std::isfinite(tap(k)) || tap(k) != sign * tap(axis - k)) return false;
    }
    return true;
  };
  int64_t even = view.sizes[0];
  while (even > 0 && mirrors(even - 1, -1)) --even;
  for (int64_t filter = 0; filter < even; ++filter) {
    if (!mirrors(filter, 1)) return std::nullopt;
  }
  return even;
}

}  // namespace

std::unique_ptr<const Mirrored> Mirrored::prepare(const math::Conv& conv, const Tiles& tiles,
                                                  Device& device) {
  const math::ConstantView& view = conv.weights;
  if (!filters_one_signal(conv) || conv.bias || view.sizes[0] < fewest_filters || view.sizes[2] < fewest_taps)
    return nullptr;
  const ConstMemory bytes = view.weight->bytes();
  // A periodic window has its first tap to spare.
  for (const int64_t axis : {view.sizes[2], view.sizes[2] - 1}) {
    if (const auto even = count_even(view, reinterpret_cast<const float*>(bytes.get()) + view.offset, axis))
      return std::make_unique<Mirrored>(conv, axis, *even, tiles, device);
  }
  return nullptr;
}

Mirrored::Mirrored(const math::Conv& conv, int64_t axis, int64_t even_filters, const Tiles& tiles,
                   Device& device)
    : tiles_(tiles),
      taps_(conv.weights.sizes[2]),
      axis_(axis),
      depth_(axis / 2 + 1),
      pitch_(round_up(depth_, line_floats)) {
  const math::ConstantView& view = conv.weights;
  for (const Range filters : {Range{0, even_filters}, Range{even_filters, view.sizes[0]}}) {
    if (filters.size() == 0) continue;
    const int64_t sizes[] = {filters.size(), depth_};
    const int64_t strides[] = {view.strides[0], view.strides[2]};
    weights_.append({view.weight, view.offset + filters.begin * view.strides[0], {sizes, 2}, {strides, 2}}, 1,
                    DataType::float32, tiles, device);
  }
  for (Panel panel : weights_.panels()) {
    panel.a_offset = panel.column < even_filters ? 0 : pitch_;
    panels_.push_back(panel);
  }
}

Mirrored::Plan Mirrored::bind(const math::Conv& conv, const Windows& windows, int threads,
                              runtime::Binder& binder) const {
  const Schedule schedule({.rows = conv.batch * conv.windows[0].output,
                           .columns = conv.output_channels,
                           .depth = depth_,
                           .panels = std::ssize(panels_)},
                          threads);
  return {windows, schedule, 2 * pitch_, binder};
}

void Mirrored::fold(const float* __restrict window, float* __restrict sums,
                    float* __restrict differences) const {
  const int64_t first = axis_ - taps_ + 1;
  const int64_t end = (axis_ + 1) / 2;
  const float* mirror = window + axis_;
  for (int64_t k = first; k < end; ++k) {
    sums[k] = window[k] / 2 + mirror[-k] / 2;
    differences[k] = window[k] / 2 - mirror[-k] / 2;
  }
  // The taps that have no partner.
  if (first > 0) sums[0] = differences[0] = window[0] / 2;
  if (end < depth_) sums[end] = differences[end] = window[end] / 2;
}

void Mirrored::run(const Plan& plan, const math::Conv& conv, Output output, Stream& stream) const {
  output.scale = 2;  // The folds are halved, so that they cannot overflow.
  const math::Window& window = conv.windows[0];
  const auto* input = stream.resolve<const float>(conv.input);
  plan.block_in_folded_.forget(stream, plan.schedule_.threads());
  plan.schedule_.run(stream.pool(), [&](const Schedule::Task& task) {
    const Rows<float> folded{plan.folded_.of(stream, task.thread), 2 * pitch_};
    if (plan.block_in_folded_.change_to(task.rows, stream, task.thread)) {
      for (int64_t row = task.rows.begin; row < task.rows.end; ++row) {
        float* sums = folded.from(row - task.rows.begin, 0).data;
        fold(input + start_of_frame(window, row), sums, sums + pitch_);
      }
    }
    multiply(tiles_, {task.rows.size(), depth_, {folded.data, folded.stride}}, panels_, task.panels,
             output.on(task.thread), task.rows.begin);
  });
}

}  // namespace supple::cpu
