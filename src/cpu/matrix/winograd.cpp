#include "cpu/matrix/winograd.hpp"

#include <fmt/core.h>

#include <atomic>

#include "cpu/matrix/arena.hpp"
#include "cpu/matrix/product.hpp"

namespace supple::cpu {
namespace {

constexpr int64_t line_floats = memory_alignment / sizeof(float);

/// Stands in for the first axis of a convolution that has only one.
constexpr math::Window still_axis{.input = 1, .output = 1, .size = 1, .stride = 1, .dilation = 1};

/// The time of a product with `matrices` right sides of `inputs` by `outputs`, in rows of one of them.
double product_cost(int64_t matrices, int64_t rows, int64_t inputs, int64_t outputs) {
  // Reading weights takes as long as this many rows do, from main memory and from the cache.
  const int64_t fewest_rows = matrices * inputs * outputs > 1 << 18 ? 24 : 4;
  return static_cast<double>(matrices) * static_cast<double>(std::max(rows, fewest_rows));
}

double winograd_cost(const WinogradForm& form, int64_t tiles, int64_t inputs, int64_t outputs) {
  // Transforming one value takes about as long as ten of the tile's multiply-adds.
  const double transforms = 10.0 / static_cast<double>(inputs) + 10.0 / static_cast<double>(outputs);
  return product_cost(form.points(), tiles, inputs, outputs) +
         transforms * static_cast<double>(form.points() * tiles);
}

/// The form that would be fastest, if any clearly beats the direct way.
const WinogradForm* choose_form(const math::Conv& conv) {
  const math::Array<math::Window> windows = sliding_axes(conv.windows);
  const auto is_plain = [](const math::Window& axis) { return axis.stride == 1 && axis.dilation == 1; };
  if (conv.groups != 1 || windows.size > 2 || !std::ranges::all_of(windows, is_plain)) return nullptr;
  const int64_t outputs = conv.weights.sizes[0];
  const int64_t inputs = conv.weights.sizes[1];
  if (inputs < 8 || outputs < 8) return nullptr;

  // Where sizes change, guess them: a network usually halves its image's side as it doubles the channels.
  const int64_t guess = windows.size == 1 ? 256 : std::max<int64_t>(8192 / (inputs + outputs), 8);
  const auto length = [&](const math::Window& axis) {
    return axis.output == math::unknown ? guess : axis.output;
  };
  const math::Window& down = windows.size == 2 ? windows[0] : still_axis;
  const int64_t batch = conv.batch == math::unknown ? 1 : conv.batch;
  const int64_t height = length(down);
  const int64_t width = length(windows.back());

  const WinogradForm* best = nullptr;
  double least =
      0.85 * product_cost(down.size * windows.back().size, batch * height * width, inputs, outputs);
  for (const WinogradForm& form : WinogradForm::all()) {
    if (form.down.taps != down.size || form.across.taps != windows.back().size) continue;
    const int64_t tiles =
        batch * divide_up(height, form.down.outputs()) * divide_up(width, form.across.outputs());
    if (const double cost = winograd_cost(form, tiles, inputs, outputs); cost < least) {
      best = &form;
      least = cost;
    }
  }
  return best;
}

}  // namespace

/// Where a tile's first output lies.
struct Winograd::Place {
  int64_t item;
  int64_t line;
  int64_t column;
};

std::unique_ptr<const Winograd> Winograd::prepare(const math::Conv& conv, const Tiles& tiles,
                                                  Device& device) {
  const WinogradForm* form = choose_form(conv);
  return form != nullptr ? std::make_unique<Winograd>(conv, *form, tiles, device) : nullptr;
}

Winograd::Winograd(const math::Conv& conv, const WinogradForm& form, const Tiles& tiles, Device& device)
    : form_(form),
      tiles_(tiles),
      inputs_(conv.weights.sizes[1]),
      outputs_(conv.weights.sizes[0]),
      point_stride_(round_up(inputs_, line_floats) + line_floats),
      input_stride_(form.points() * point_stride_ + line_floats),
      sum_stride_(form.points() * tiles.panel_columns + line_floats) {
  const math::ConstantView& view = conv.weights;
  const PanelLayout layout(tiles, view.sizes, view.strides, 1, {view.type});
  memory_ = view.weight->packed(key_of(describe(), view, tiles), [&](const std::byte* original) {
    const Memory filter = device.allocate(layout.size_in_bytes());
    const Memory packed = allocate_for_weights(device, layout.size_in_bytes() / form.taps() * form.points());
    layout.pack(original + view.offset * size_of(view.type), filter.get(), device.pool());
    transform_filter(layout, filter.get(), reinterpret_cast<float*>(packed.get()), device.pool());
    return Weight::Packed{packed};
  });
  const auto* next = reinterpret_cast<const float*>(memory_.get());
  for (int64_t column = 0; column < outputs_; column += tiles.panel_columns) {
    const int64_t columns = std::min(tiles.panel_columns, outputs_ - column);
    for (int64_t point = 0; point < form.points(); ++point, next += inputs_ * tiles.padded(columns)) {
      panels_.push_back({StridedMatrix::of(next, tiles.padded(columns), 1), point * tiles.panel_columns,
                         columns, point * point_stride_});
    }
  }
}

void Winograd::transform_filter(const PanelLayout& layout, const std::byte* filter, float* packed,
                                ThreadPool& pool) const {
  const WinogradAxis across = form_.across;
  std::vector<float> factors;
  for (int point = 0; point < form_.points(); ++point) {
    for (int tap = 0; tap < form_.taps(); ++tap) {
      factors.push_back(
          static_cast<float>(form_.down.filter_factor(point / across.points, tap / across.taps) *
                             across.filter_factor(point % across.points, tap % across.taps)));
    }
  }
  // This is a product too: the factors times a panel, seen as one long row for each tap.
  const bool parallel = layout.size_in_bytes() >= 256 << 10;
  run_tasks(pool, parallel, layout.panel_count(), [&](int64_t index, int /*thread*/) {
    const Panel panel = layout.panel(index, filter);
    const int64_t length = inputs_ * panel.matrix.row_stride;
    float* target = packed + panel.column * inputs_ * form_.points();
    for (int64_t done = 0; done < length; done += tiles_.panel_columns) {
      tiles_.multiply({.a = {form_.points(), form_.taps(), {factors.data(), form_.taps()}},
                       .b = StridedMatrix::of(panel.matrix.elements() + done, length, 1),
                       .columns = std::min(tiles_.panel_columns, length - done),
                       .c = {target + done, length}});
    }
  });
}

const Winograd::Plan* Winograd::bind(const math::Conv& conv, const Windows& windows, int threads,
                                     runtime::Binder& binder) const {
  const math::Window& down = windows.rank() == 2 ? windows[0] : still_axis;
  const math::Window& across = windows.last();
  const int64_t tiles_down = divide_up(down.output, form_.down.outputs());
  const int64_t tiles_across = divide_up(across.output, form_.across.outputs());
  const int64_t tiles = conv.batch * tiles_down * tiles_across;
  const double direct =
      product_cost(windows.used_taps(), conv.batch * windows.outputs_per_item(), inputs_, outputs_);
  if (winograd_cost(form_, tiles, inputs_, outputs_) > direct) return nullptr;

  // A block's points take up most of the second-level cache, unless that leaves too few rows for a product.
  const Schedule schedule(
      {.rows = tiles,
       .columns = outputs_,
       .depth = form_.points() * inputs_,
       .panels = std::ssize(panels_) / form_.points(),
       .most_rows = std::clamp<int64_t>(160'000 / (input_stride_ + sum_stride_), 5 * tile_rows, 96)},
      threads);
  threads = schedule.threads();
  // Rounded up so that the next layer gives each thread the same memory, which is still in that thread's
  // cache.
  const int64_t floats = round_up(schedule.most_rows() * (input_stride_ + sum_stride_), 1 << 18);
  auto* plan = new (binder.table<Plan>(1)) Plan{windows,
                                                down,
                                                across,
                                                tiles_down,
                                                tiles_across,
                                                schedule,
                                                {binder, threads, floats},
                                                {binder, threads, inputs_},
                                                {binder, threads}};
  plan->input = WideInput::for_blocks(conv.input.type, schedule, inputs_, binder,
                                      [&](Range block) { return inputs_of(*plan, block); });
  plan->output_rows =
      (form_.down.outputs() - 1) * across.output + schedule.most_rows() * form_.across.outputs();
  return plan;
}

bool Winograd::run(const Plan& plan, math::Address input, const Output& output, Stream& stream) const {
  plan.block_in_points.forget(stream, plan.schedule.threads());
  plan.input.forget(stream);
  std::atomic<bool> finite = true;
  plan.schedule.run(stream.pool(), [&](const Schedule::Task& task) {
    const Rows<float> inputs{plan.points.of(stream, task.thread), input_stride_};
    const Rows<float> sums{inputs.from(plan.schedule.most_rows(), 0).data, sum_stride_};
    if (plan.block_in_points.change_to(task.rows, stream, task.thread)) {
      const float* wide = plan.input.of(input, inputs_, inputs_of(plan, task.rows), stream, task.thread).data;
      transform_input(plan, task.rows, wide, plan.zeros.of(stream, task.thread), inputs);
    }
    for (int64_t panel = task.panels.begin; panel < task.panels.end; ++panel) {
      PanelRange points{{panel * form_.points(), (panel + 1) * form_.points()}};
      if (const auto next = panel + 1 < task.panels.end ? panel + 1 : task.panels.next) {
        points.next = *next * form_.points();
      }
      multiply(tiles_, {task.rows.size(), inputs_, {inputs.data, inputs.stride}}, panels_, points,
               Output(sums), 0);
      const Range columns = tiles_.columns_of({panel, panel + 1}, outputs_);
      if (!transform_output(plan, task.rows, columns, {sums.data, sums.stride}, output.on(task.thread)))
        finite = false;
    }
  });
  return finite;
}

Winograd::Place Winograd::locate(const Plan& plan, int64_t tile) const {
  const int64_t line = tile / plan.tiles_across;
  return {line / plan.tiles_down, line % plan.tiles_down * form_.down.outputs(),
          tile % plan.tiles_across * form_.across.outputs()};
}

Range Winograd::inputs_of(const Plan& plan, Range tiles) const {
  const auto position = [&](int64_t tile, int down, int across) {
    const Place place = locate(plan, tile);
    return (place.item * plan.down.output + std::min(place.line + down, plan.down.output - 1)) *
               plan.across.output +
           std::min(place.column + across, plan.across.output - 1);
  };
  return plan.windows.inputs_of(
      {position(tiles.begin, 0, 0),
       position(tiles.end - 1, form_.down.outputs() - 1, form_.across.outputs() - 1) + 1});
}

void Winograd::transform_input(const Plan& plan, Range tiles, const float* input, float* zeros,
                               Rows<float> target) const {
  std::fill_n(zeros, inputs_, 0.0F);
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, target.data += target.stride) {
    const Place place = locate(plan, tile);
    const float* sources[max_winograd_points];
    const float** next = sources;
    for (int i = 0; i < form_.down.points; ++i) {
      const int64_t line = place.line + i - plan.down.pad_before;
      for (int j = 0; j < form_.across.points; ++j) {
        const int64_t column = place.column + j - plan.across.pad_before;
        const bool inside = 0 <= line && line < plan.down.input && 0 <= column && column < plan.across.input;
        *next++ = inside
                      ? input + ((place.item * plan.down.input + line) * plan.across.input + column) * inputs_
                      : zeros;
      }
    }
    form_.transform_input(sources, inputs_, {target.data, point_stride_});
  }
}

bool Winograd::transform_output(const Plan& plan, Range tiles, Range columns, Rows<const float> sums,
                                Output output) const {
  const int64_t pitch = plan.across.output;
  bool finite = true;
  // A run of tiles side by side, so that the tape gets long blocks.
  for (int64_t tile = tiles.begin; tile < tiles.end;) {
    const Place place = locate(plan, tile);
    const int64_t start = (place.item * plan.down.output + place.line) * pitch;
    const int64_t height = std::min<int64_t>(form_.down.outputs(), plan.down.output - place.line);
    int64_t column = place.column;
    output.start_block(start + column, columns.begin);
    for (; tile < tiles.end && column < pitch; ++tile, sums.data += sums.stride) {
      const int64_t width = std::min<int64_t>(form_.across.outputs(), pitch - column);
      finite &= form_.transform_output({{sums.data, tiles_.panel_columns},
                                        columns.size(),
                                        height,
                                        width,
                                        pitch,
                                        Rows<const float>{output.bias, 0}.from(0, columns.begin).data,
                                        output.addend.from(start + column, columns.begin),
                                        output.ending,
                                        output.target.from(start + column, columns.begin)});
      column += width;
    }
    for (int64_t line = 0; line < height; ++line) {
      output.run_tape({start + line * pitch + place.column, start + line * pitch + column}, columns);
    }
  }
  return finite;
}

std::string Winograd::describe() const {
  return fmt::format("winograd_{}x{}", form_.down.outputs(), form_.across.outputs());
}

}  // namespace supple::cpu
