#include "cpu/matrix/winograd.hpp"

#include <fmt/core.h>

#include <atomic>
#include <functional>
#include <numeric>

namespace supple::cpu {
namespace {

/// A bundle's tiles are transformed together, and must fit in the cache.
constexpr int64_t most_dilation = 32;

/// Stands in for the first axis of a convolution that has only one.
constexpr math::Window still_axis{.input = 1, .output = 1, .size = 1, .stride = 1, .dilation = 1};

/// The time of a product with `matrices` right sides of `inputs` by `outputs`, in rows of one of them.
double product_cost(int64_t matrices, int64_t rows, int64_t inputs, int64_t outputs) {
  // Reading weights takes as long as this many rows do, from main memory and from the cache.
  const int64_t fewest_rows = matrices * inputs * outputs > 1 << 18 ? 24 : 4;
  return static_cast<double>(matrices) * static_cast<double>(std::max(rows, fewest_rows));
}

int64_t segments_of(const WinogradForm& form, int64_t taps) { return divide_up(taps, form.taps()); }

int64_t bundles_across(const WinogradForm& form, int64_t outputs, int64_t dilation) {
  return divide_up(outputs, form.across.outputs() * dilation);
}

double winograd_cost(const WinogradForm& form, int64_t segments, int64_t tiles, int64_t inputs,
                     int64_t outputs) {
  // Transforming one value takes about as long as ten of the tile's multiply-adds.
  const double transforms = 10.0 / static_cast<double>(inputs) +
                            10.0 * static_cast<double>(segments) / static_cast<double>(outputs);
  return product_cost(form.points() * segments, tiles, inputs, outputs) +
         transforms * static_cast<double>(form.points() * tiles);
}

struct Choice {
  const WinogradForm* form = nullptr;
  bool crosses = false;
};

/// The form that would be fastest, if any clearly beats the direct way.
Choice choose_form(const math::Conv& conv, double direct_speed) {
  const math::Array<math::Window> windows = sliding_axes(conv.windows);
  const math::Window& down = windows.size == 2 ? windows[0] : still_axis;
  const math::Window& across = windows.back();
  if (conv.groups != 1 || windows.size > 2 || down.stride != 1 || down.dilation != 1 || across.stride != 1 ||
      across.dilation < 1 || across.dilation > most_dilation) {
    return {};
  }
  const int64_t outputs = conv.weights.sizes[0];
  const int64_t inputs = conv.weights.sizes[1];
  if (inputs < 8 || outputs < 8) return {};

  // Where sizes change, guess them: a network usually halves its image's side as it doubles the channels.
  const int64_t guess = windows.size == 1 ? 256 : std::max<int64_t>(8192 / (inputs + outputs), 8);
  const auto length = [&](const math::Window& axis) {
    return axis.output == math::unknown ? guess : axis.output;
  };
  const int64_t batch = conv.batch == math::unknown ? 1 : conv.batch;
  const int64_t height = length(down);
  const int64_t width = length(across);

  Choice best;
  const int64_t taps = down.size * across.size;
  double least = 0.85 / direct_speed * product_cost(taps, batch * height * width, inputs, outputs);
  for (const WinogradForm& form : WinogradForm::all()) {
    const bool is_cut = down.size == 1 && form.across.taps < across.size;
    if (form.down.taps != down.size || (form.across.taps != across.size && !is_cut) ||
        !form.is_accurate_for(inputs))
      continue;
    const int64_t tiles = batch * divide_up(height, form.down.outputs()) *
                          bundles_across(form, width, across.dilation) * across.dilation;
    if (const double cost = winograd_cost(form, segments_of(form, taps), tiles, inputs, outputs);
        cost < least) {
      // With fewer tiles, or the many points of a square one, the time goes to reading the weights.
      best = {&form, windows.size == 1 && tiles >= 48 && outputs >= 128 && inputs >= 96};
      least = cost;
    }
  }
  return best;
}

}  // namespace

/// Where a bundle's first output lies.
struct Winograd::Place {
  int64_t item;
  int64_t line;
  int64_t column;
};

std::unique_ptr<const Winograd> Winograd::prepare(const math::Conv& conv, double direct_speed,
                                                  const Tiles& tiles, Device& device) {
  const auto [form, crosses] = choose_form(conv, direct_speed);
  return form != nullptr ? std::make_unique<Winograd>(conv, *form, crosses, tiles, device) : nullptr;
}

Winograd::Winograd(const math::Conv& conv, const WinogradForm& form, bool crosses, const Tiles& tiles,
                   Device& device)
    : form_(form),
      tiles_(tiles),
      inputs_(conv.weights.sizes[1]),
      outputs_(conv.weights.sizes[0]),
      segments_(segments_of(form, std::accumulate(conv.weights.sizes.begin() + 2, conv.weights.sizes.end(),
                                                  int64_t{1}, std::multiplies()))),
      point_stride_(round_up(segments_ * inputs_, line_floats) + line_floats),
      input_stride_(form.points() * point_stride_ + line_floats),
      sum_stride_(form.points() * tiles.panel_columns + line_floats),
      filter_(conv.weights, form, segments_, point_stride_, crosses, tiles, device) {}

const Winograd::Plan* Winograd::bind(const math::Conv& conv, const Windows& windows, int threads,
                                     runtime::Binder& binder) const {
  const math::Window& down = windows.rank() == 2 ? windows[0] : still_axis;
  const math::Window& across = windows.last();
  const int64_t tiles_down = divide_up(down.output, form_.down.outputs());
  const int64_t dilation = across.dilation;
  const int64_t line = bundles_across(form_, across.output, dilation);
  const int64_t bundles = conv.batch * tiles_down * line;
  const double direct =
      product_cost(windows.used_taps(), conv.batch * windows.outputs_per_item(), inputs_, outputs_);
  const double cost = winograd_cost(form_, segments_, bundles * dilation, inputs_, outputs_);
  if (cost > direct) return nullptr;

  // A block's points take up most of the second-level cache, unless that leaves too few rows for a product.
  const int64_t most_tiles = std::clamp<int64_t>(160'000 / (input_stride_ + sum_stride_), 5 * tile_rows, 96);
  const Schedule schedule({.rows = bundles,
                           .columns = outputs_,
                           .depth = form_.points() * segments_ * inputs_ * dilation,
                           .panels = filter_.panel_count(),
                           .most_rows = divide_up(most_tiles, dilation)},
                          threads);
  threads = schedule.threads();
  // Rounded up so that the next layer gives each thread the same memory, which is still in that thread's
  // cache.
  const int64_t floats = round_up(schedule.most_rows() * dilation * (input_stride_ + sum_stride_), 1 << 18);
  auto* plan =
      new (binder.table<Plan>(1)) Plan{windows,
                                       down,
                                       across,
                                       tiles_down,
                                       line,
                                       schedule,
                                       {binder, threads, floats},
                                       {binder, threads, schedule.most_rows() * dilation * form_.points()},
                                       {binder, threads, inputs_},
                                       {binder, threads}};
  plan->input = WideInput::for_blocks(conv.input.type, schedule, inputs_, binder,
                                      [&](Range block) { return inputs_of(*plan, block); });
  plan->output_rows =
      (form_.down.outputs() - 1) * across.output + schedule.most_rows() * dilation * form_.across.outputs();
  plan->cost = cost / direct;
  return plan;
}

bool Winograd::run(const Plan& plan, math::Address input, const Output& output, Stream& stream) const {
  plan.block_in_points.forget(stream, plan.schedule.threads());
  plan.input.forget(stream);
  std::atomic<bool> finite = true;
  plan.schedule.run(stream.pool(), [&](const Schedule::Task& task) {
    const Rows<float> inputs{plan.points.of(stream, task.thread), input_stride_};
    const Rows<float> sums{inputs.from(plan.schedule.most_rows() * plan.across.dilation, 0).data,
                           sum_stride_};
    const int64_t rows = task.rows.size() * plan.across.dilation;
    RowTerms* terms = plan.terms.of(stream, task.thread);
    if (plan.block_in_points.change_to(task.rows, stream, task.thread)) {
      const float* wide = plan.input.of(input, inputs_, inputs_of(plan, task.rows), stream, task.thread).data;
      transform_input(plan, task.rows, wide, plan.zeros.of(stream, task.thread), inputs);
      if (!filter_.scale(inputs, rows, terms)) finite = false;
    }
    for (int64_t panel = task.panels.begin; panel < task.panels.end && finite; ++panel) {
      filter_.multiply({inputs.data, inputs.stride}, rows, terms, panel,
                       panel + 1 < task.panels.end ? panel + 1 : task.panels.next, sums);
      const Range columns = tiles_.columns_of({panel, panel + 1}, outputs_);
      if (!transform_output(plan, task.rows, columns, {sums.data, sums.stride}, output.on(task.thread)))
        finite = false;
    }
  });
  return finite;
}

Winograd::Place Winograd::locate(const Plan& plan, int64_t bundle) const {
  const int64_t line = bundle / plan.bundles_across;
  return {line / plan.tiles_down, line % plan.tiles_down * form_.down.outputs(),
          bundle % plan.bundles_across * form_.across.outputs() * plan.across.dilation};
}

Range Winograd::inputs_of(const Plan& plan, Range bundles) const {
  const auto position = [&](int64_t bundle, int64_t down, int64_t across) {
    const Place place = locate(plan, bundle);
    return (place.item * plan.down.output + std::min(place.line + down, plan.down.output - 1)) *
               plan.across.output +
           std::min(place.column + across, plan.across.output - 1);
  };
  return plan.windows.inputs_of(
      {position(bundles.begin, 0, 0), position(bundles.end - 1, form_.down.outputs() - 1,
                                               form_.across.outputs() * plan.across.dilation - 1) +
                                          1});
}

void Winograd::transform_input(const Plan& plan, Range bundles, const float* input, float* zeros,
                               Rows<float> target) const {
  std::fill_n(zeros, inputs_, 0.0F);
  const math::Window& across = plan.across;
  const int64_t points = form_.across.points;
  const int64_t step = across.dilation * inputs_;
  const int64_t reach = (across.size - 1) * across.dilation - across.pad_before;
  for (int64_t bundle = bundles.begin; bundle < bundles.end; ++bundle) {
    const Place place = locate(plan, bundle);
    // Past the windows of the bundle's own outputs, the input may not have been widened.
    const int64_t end =
        std::min(std::min(place.column + form_.across.outputs() * across.dilation, across.output) + reach,
                 across.input);
    for (int64_t phase = 0; phase < across.dilation; ++phase, target.data += target.stride) {
      for (int64_t segment = 0; segment < segments_; ++segment) {
        const int64_t first =
            place.column + phase + segment * form_.across.taps * across.dilation - across.pad_before;
        const bool is_whole = first >= 0 && first + (points - 1) * across.dilation < end;
        const Range inside =
            is_whole ? Range{0, points}
                     : Range{divide_up(-first, across.dilation), divide_up(end - first, across.dilation)};
        const float* sources[max_winograd_points];
        const float** next = sources;
        for (int i = 0; i < form_.down.points; ++i) {
          const int64_t line = place.line + i - plan.down.pad_before;
          const bool has_line = 0 <= line && line < plan.down.input;
          const int64_t start = ((place.item * plan.down.input + line) * across.input + first) * inputs_;
          for (int64_t j = 0, offset = start; j < points; ++j, offset += step)
            *next++ = has_line && inside.begin <= j && j < inside.end ? input + offset : zeros;
        }
        form_.transform_input(sources, inputs_, {target.data + segment * inputs_, point_stride_});
      }
    }
  }
}

bool Winograd::transform_output(const Plan& plan, Range bundles, Range columns, Rows<const float> sums,
                                Output output) const {
  const int64_t pitch = plan.across.output;
  const int64_t dilation = plan.across.dilation;
  bool finite = true;
  // A run of bundles side by side, so that the tape gets long blocks.
  for (int64_t bundle = bundles.begin; bundle < bundles.end;) {
    const Place place = locate(plan, bundle);
    const int64_t start = (place.item * plan.down.output + place.line) * pitch;
    const int64_t height = std::min<int64_t>(form_.down.outputs(), plan.down.output - place.line);
    int64_t column = place.column;
    output.start_block(start + column, columns.begin);
    for (; bundle < bundles.end && column < pitch; ++bundle) {
      const int64_t end = std::min(column + form_.across.outputs() * dilation, pitch);
      const bool is_whole = end - column == form_.across.outputs() * dilation;
      for (int64_t phase = 0; phase < dilation && column + phase < end; ++phase) {
        const int64_t first = column + phase;
        finite &= form_.transform_output(
            {sums.from(phase, 0).data, columns.size(), height,
             is_whole ? form_.across.outputs() : divide_up(end - first, dilation), pitch, dilation,
             Rows<const float>{output.bias, 0}.from(0, columns.begin).data,
             output.addend.from(start + first, columns.begin), output.ending,
             output.target.from(start + first, columns.begin)});
      }
      sums = sums.from(dilation, 0);
      column = end;
    }
    for (int64_t line = 0; line < height; ++line) {
      output.run_tape({start + line * pitch + place.column, start + line * pitch + column}, columns);
    }
  }
  return finite;
}

std::string Winograd::describe() const {
  return fmt::format("winograd_{}x{}{}", form_.down.outputs(), form_.across.outputs(),
                     filter_.is_crossed() ? ",crossed" : "");
}

}  // namespace supple::cpu
