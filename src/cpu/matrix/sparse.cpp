#include "cpu/matrix/sparse.hpp"

#include <algorithm>
#include <vector>

namespace supple::cpu {

bool Sparse::suits(std::span<const Panel> panels, int64_t run_depth, Schedule::Shape& shape) const {
  constexpr int64_t shortest_run = 48;
  if (run_depth < shortest_run || shape.rows == 0 || shape.depth == 0 || !go_together(panels)) return false;
  shape.panel_unit = loops_.panels_together;
  shape.fewest_rows = 192;  // Each block loads every chunk into the cache again.
  return true;
}

bool Sparse::go_together(std::span<const Panel> panels) const {
  const auto fits = [&](const Panel& panel) {
    return panel.columns == tiles_.panel_columns && panel.matrix.row_stride == panel.columns &&
           panel.matrix.type == panels[0].matrix.type && panel.matrix.type != bfloat16_pairs;
  };
  return std::ssize(panels) >= loops_.panels_together &&
         std::ranges::all_of(panels.first(loops_.panels_together), fits);
}

bool Sparse::are_finite(std::span<const Panel> panels) const {
  std::call_once(checked_, [&] {
    // A row of zeros gives zeros, unless a weight is not finite.
    std::atomic<bool> doubt = false;
    const std::vector<float> zeros(depth_);
    float sums[max_panel_columns];
    for (const Panel& panel : panels) {
      tiles_.multiply({.a = {1, depth_, {zeros.data(), 0}},
                       .b = panel.matrix,
                       .columns = panel.columns,
                       .ending = {.doubt = &doubt},
                       .c = {sums, 0}});
    }
    are_finite_ = !doubt;
  });
  return are_finite_;
}

Sparse::Plan::Plan(const Sparse& weights, const Schedule& schedule, int64_t elements, int64_t depth,
                   runtime::Binder& binder)
    : weights_(weights), elements_(elements) {
  const int64_t columns = weights.loops_.panels_together * weights.tiles_.panel_columns;
  // A chunk's weights leave a third of the cache to the rows and their sums.
  const int64_t fitting = first_cache_bytes() * 2 / 3 / (columns * int64_t{sizeof(float)});
  chunks_ = Pieces::up_to(std::min(round_up(fitting, 16), longest_chunk), depth, 16);
  partial_sums_ = {binder, schedule.threads(), schedule.most_rows() * columns};
}

bool Sparse::Plan::repays(math::Address input, std::span<const Panel> panels, double rival_cost,
                          const Stream& stream) const {
  const float density =
      weights_.loops_.estimate_density(stream.resolve<const void>(input), input.type, elements_);
  // The time beside a plain product's, as measured. Each row widens 16-bit weights for itself.
  const double slope = panels[0].matrix.type == DataType::float32 ? 1.25 : 1.75;
  return slope * (density + 0.15) < rival_cost && weights_.are_finite(panels);
}

void Sparse::Plan::multiply(const Left& a, std::span<const Panel> panels, const Schedule::Task& task,
                            Output output, const Stream& stream) const {
  const Tiles& tiles = weights_.tiles_;
  const SparseLoops& loops = weights_.loops_;
  const int64_t row = task.rows.begin;
  SparseStrip strip{.a = a,
                    .chunks = chunks_,
                    .ending = output.ending,
                    .partial_sums = partial_sums_.of(stream, task.thread)};
  for (int64_t first = task.panels.begin, end = 0; first < task.panels.end; first = end) {
    end = std::min(first + loops.panels_together, task.panels.end);
    const std::span<const Panel> together = panels.subspan(first, end - first);
    if (!weights_.go_together(together)) {
      cpu::multiply(tiles, a, panels, {{first, end}}, output, row);
      continue;
    }
    strip.type = together[0].matrix.type;
    strip.bias = Rows<const float>{output.bias}.from(0, together[0].column).data;
    strip.addend = output.addend.from(row, together[0].column);
    for (int64_t p = 0; const Panel& panel : together) {
      output.start_block(row, panel.column, p * a.rows);
      strip.b[p] = panel.matrix.data;
      strip.c[p++] = output.target.from(row, panel.column);
    }
    if (tiles.prefetches && a.rows > tile_rows)
      strip.upcoming = panels[end < task.panels.end ? end : task.panels.next.value_or(first)].matrix.data;
    loops.multiply(strip);
    for (int64_t p = 0; const Panel& panel : together) {
      output.start_block(row, panel.column, p++ * a.rows);
      output.run_tape(task.rows, {panel.column, panel.column + panel.columns});
    }
  }
}

}  // namespace supple::cpu
