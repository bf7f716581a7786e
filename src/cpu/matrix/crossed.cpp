#include "cpu/matrix/crossed.hpp"

#include "cpu/matrix/strips.hpp"

namespace supple::cpu {
namespace {

// Each block scales all the weights again, which repays longer blocks than a plain product has.
constexpr int64_t block_floats = 200'000;
constexpr int64_t most_block_rows = 500;

/// Whether a thread's block saves more than it spends on ending each tile, and on scaling the two sides.
bool repays(int64_t rows, int64_t columns, int64_t depth) {
  const auto share = [](double cost, int64_t among) { return cost / static_cast<double>(among + 1); };
  return share(3, depth) + share(14, columns) + share(8, rows) < 0.13;
}

}  // namespace

const Crossed::Plan* Crossed::bind(std::span<const Panel> panels, Schedule::Shape shape, int threads,
                                   runtime::Binder& binder) const {
  if (loops_ == nullptr || panels.empty() || !repays(shape.rows, shape.columns, shape.depth)) return nullptr;
  shape.most_rows = std::min(block_floats / std::min(shape.depth, depth_per_pass), most_block_rows);
  const Schedule schedule(shape, threads);
  const int64_t sharers = divide_up(schedule.threads(), shape.batch * schedule.blocks().count);
  if (!repays(schedule.most_rows(), divide_up(shape.columns, sharers), shape.depth)) return nullptr;
  std::call_once(surveyed_, [&] {
    const auto is_plain = [](const Panel& panel) {
      return panel.a_offset == 0 && panel.matrix.row_stride > 1 && panel.matrix.type != bfloat16_pairs;
    };
    if (std::ranges::all_of(panels, is_plain)) balance_ = Balance::of(panels, shape.depth);
  });
  return balance_ ? new (binder.table<Plan>(1)) Plan(*this, schedule, binder) : nullptr;
}

Crossed::Plan::Plan(const Crossed& weights, const Schedule& schedule, runtime::Binder& binder)
    : weights_(weights),
      schedule_(schedule),
      pitch_(round_up(weights.balance_->depth(), line_floats) + line_floats),
      held_(binder, schedule.threads(), 1),
      rows_(binder, schedule.threads(), schedule.most_rows() * pitch_),
      terms_(binder, schedule.threads(), schedule.most_rows()),
      panel_(binder, schedule.threads(), std::min(pitch_, depth_per_pass) * max_panel_columns) {}

void Crossed::Plan::forget(const Stream& stream) const {
  for (int thread = 0; thread < schedule_.threads(); ++thread) *held_.of(stream, thread) = {};
}

void Crossed::Plan::multiply(const Tiles& tiles, const Left& a, std::span<const Panel> panels,
                             const Schedule::Task& task, Output output, const Stream& stream) const {
  const CrossedLoops& loops = *weights_.loops_;
  const Balance& balance = *weights_.balance_;
  const Rows<float> rows{rows_.of(stream, task.thread), pitch_};
  RowTerms* row_terms = terms_.of(stream, task.thread);
  Held& held = *held_.of(stream, task.thread);
  if (held.item != task.item || held.row != task.rows.begin)
    held = {task.item, task.rows.begin,
            loops.scale_rows(a, balance.rows.unscales.data(), rows, row_terms) == RowScaling::done};
  if (!held.is_scaled) return cpu::multiply(tiles, a, panels, task.panels, output, task.rows.begin);

  float* panel = panel_.of(stream, task.thread);
  const auto multiply_strip = [&](Strip& strip, int64_t index) {
    // For a plain matrix, a pass starts as far along its rows as down the panel.
    const int64_t row = strip.a_offset;
    alignas(memory_alignment) float column_terms[max_panel_columns];
    loops.scale_panel(balance.factored(strip.b, index, {row, row + strip.a.depth}), panel, column_terms);
    strip.b = StridedMatrix::of(panel, strip.b.row_stride, 1);
    loops.multiply(strip, {row_terms, row == 0, column_terms, balance.unscales_of(index)});
  };
  for_each_strip(tiles, {a.rows, balance.depth(), {rows.data, rows.stride}}, panels, task.panels, output,
                 task.rows.begin, multiply_strip);
}

}  // namespace supple::cpu
