#include "cpu/matrix/sparse.hpp"

#include <algorithm>
#include <vector>

namespace supple::cpu {
namespace {

constexpr int64_t most_panels_together = 4;

}  // namespace

bool Sparse::suits(std::span<const Panel> panels, int64_t run_depth, Schedule::Shape& shape) const {
  constexpr int64_t shortest_run = 48;
  if (run_depth < shortest_run || shape.rows == 0 || shape.depth == 0 || !go_together(panels)) return false;
  shape.panel_unit = loops_.panels_together;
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
  // The time beside a plain product's, as measured.
  return 1.25 * (density + 0.15) < rival_cost && weights_.are_finite(panels);
}

void Sparse::Plan::multiply(const Left& a, std::span<const Panel> panels, const Schedule::Task& task,
                            const Output& output, const Stream& stream) const {
  const Tiles& tiles = weights_.tiles_;
  const SparseLoops& loops = weights_.loops_;
  const int64_t row = task.rows.begin;
  for (int64_t first = task.panels.begin, end = 0; first < task.panels.end; first = end) {
    end = std::min(first + loops.panels_together, task.panels.end);
    if (!weights_.go_together(panels.subspan(first, end - first))) {
      cpu::multiply(tiles, a, panels, {{first, end}}, output, row);
      continue;
    }
    const auto output_of = [&](int64_t index) {
      Output own = output;
      own.start_block(row, panels[index].column, (index - first) * a.rows);
      return own;
    };
    Strip strips[most_panels_together];
    for (int64_t index = first; index < end; ++index) {
      const Panel& panel = panels[index];
      strips[index - first] = {.a = a,
                               .b = panel.matrix,
                               .start = Rows<const float>{output.bias, 0}.from(0, panel.column),
                               .addend = output.addend.from(row, panel.column),
                               .ending = output.ending,
                               .c = output_of(index).target.from(row, panel.column)};
    }
    if (tiles.prefetches && a.rows > tile_rows)
      strips->upcoming = panels[end < task.panels.end ? end : task.panels.next.value_or(first)].matrix.data;
    loops.multiply(strips, chunks_, partial_sums_.of(stream, task.thread));
    for (int64_t index = first; index < end; ++index)
      output_of(index).run_tape(task.rows,
                                {panels[index].column, panels[index].column + tiles.panel_columns});
  }
}

}  // namespace supple::cpu
