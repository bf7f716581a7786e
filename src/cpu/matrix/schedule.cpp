#include "cpu/matrix/schedule.hpp"

#include "cpu/amx/amx.hpp"
#include "cpu/matrix/product.hpp"

namespace supple::cpu {
namespace {

/// A block of the left side stays in the second-level cache, beside one panel and the next.
constexpr int64_t block_floats = 100'000;
constexpr int64_t most_block_rows = 192;

/// AMX outruns the third-level cache unless each weight serves many rows, and its cores have 2 MB to hold
/// them.
constexpr int64_t amx_block_words = 300'000;
constexpr int64_t fewest_amx_rows = 64;
constexpr int64_t most_amx_rows = 512;

/// Enough that the threads end together, though they start apart or run at different speeds.
constexpr int64_t tasks_per_thread = 16;

/// With fewer rows, a product takes as long as reading its weights does.
constexpr int64_t rows_at_full_speed = 4;

int64_t most_rows_of(const Schedule::Shape& shape) {
  if (shape.most_rows > 0) return shape.most_rows;
  if (shape.in_amx) return std::clamp(amx_block_words / shape.depth, fewest_amx_rows, most_amx_rows);
  return std::min(block_floats / std::clamp<int64_t>(shape.depth, 1, depth_per_pass), most_block_rows);
}

}  // namespace

Schedule::Schedule(const Shape& shape, int threads) : batch_(shape.batch) {
  const double work = static_cast<double>(shape.batch * std::max(shape.rows, rows_at_full_speed)) *
                      static_cast<double>(shape.columns) * static_cast<double>(shape.depth + 8);
  // The results are likely to travel back to one core.
  const double travel = std::min(100.0 * static_cast<double>(shape.rows * shape.columns), 4 * work_per_task);
  threads_ = worth_sharing(work - travel) ? threads : 1;

  const int64_t row_unit = shape.in_amx ? amx::side : 1;
  int64_t blocks = divide_up(shape.rows, most_rows_of(shape));
  if (threads_ == 1) {
    rows_ = Pieces::about(blocks, shape.rows, row_unit);
    panels_ = Pieces::about(1, shape.panels);
    return;
  }

  // Threads share out the panels if there are enough, so that each reads only its part of the weights.
  const int64_t tasks = divide_up(
      static_cast<int64_t>(std::min<double>(work / work_per_task, threads_ * tasks_per_thread)), batch_);
  const int64_t units = divide_up(shape.panels, shape.panel_unit);
  if (batch_ * blocks * units < 2 * threads_ || blocks > 1) {
    const int64_t fewest_rows = shape.in_amx ? fewest_amx_rows : shape.fewest_rows;
    blocks = std::max(blocks, std::min(divide_up(tasks, units), shape.rows / fewest_rows));
    blocks = round_up(blocks, threads_);
  }
  rows_ = Pieces::about(blocks, shape.rows, row_unit);
  const int64_t most_pieces = std::max<int64_t>(shape.panels / shape.panels_per_task, threads_);
  panels_ =
      Pieces::about(std::min(divide_up(tasks, rows_.count), most_pieces), shape.panels, shape.panel_unit);
}

Schedule::Task Schedule::task(int64_t index, int thread) const {
  const int64_t block = index / panels_.count;
  PanelRange panels{panels_[index % panels_.count]};
  // Past the end of a thread's share, a prefetch would only take bandwidth from the others.
  if (index * threads_ / task_count() == (index + 1) * threads_ / task_count()) {
    panels.next = panels.end < panels_.total ? panels.end : 0;
  }
  return {block / rows_.count, rows_[block % rows_.count], panels, thread};
}

}  // namespace supple::cpu
