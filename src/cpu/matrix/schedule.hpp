#pragma once

// The outermost layer of every product: which thread does what, and in which order.

#include <optional>

#include "base/thread_pool.hpp"
#include "cpu/caches.hpp"
#include "cpu/matrix/range.hpp"
#include "math/arguments.hpp"

namespace supple::cpu {

/// Work is counted in multiply-adds at the tile's full speed. This much takes a few microseconds, which
/// repays handing it to another thread.
inline constexpr double work_per_task = 1 << 18;

inline bool worth_sharing(double work) { return work >= 2 * work_per_task; }

/// Calls `task(index, thread)` for each index below `count`, on the pool only if `parallel`.
template <class Task>
void run_tasks(ThreadPool& pool, bool parallel, int64_t count, const Task& task) {
  if (parallel) return pool.run(count, task);
  for (int64_t index = 0; index < count; ++index) task(index, 0);
}

/// The offset of the `index`th position of `sizes`, in row-major order.
inline int64_t offset_of(int64_t index, math::Array<int64_t> sizes, const int64_t* strides) {
  int64_t offset = 0;
  for (int64_t axis = sizes.size - 1; index != 0; --axis) {
    offset += index % sizes[axis] * strides[axis];
    index /= sizes[axis];
  }
  return offset;
}

struct PanelRange : Range {
  /// The panel that the same thread is likely to need after these, if any.
  std::optional<int64_t> next;
  /// Failing that, where its share of the next layer's weights is likely to start.
  const std::byte* beyond = nullptr;
  Fetch fetch = Fetch::never;  ///< See `Strip::fetch`.
};

/// A batch of products, cut into tasks that each fill a block of rows and panels.
class Schedule {
 public:
  struct Shape {
    int64_t batch = 1;
    int64_t rows = 0;
    int64_t columns = 0;
    int64_t depth = 0;
    int64_t panels = 0;
    int64_t most_rows = 0;        ///< Of a block; 0 for as many as keep their depth in the cache.
    int64_t panels_per_task = 1;  ///< The fewest, as long as each thread still gets a task.
    int64_t panel_unit = 1;       ///< Each task starts at a multiple of this.
    int64_t fewest_rows = 24;     ///< Of a block that is cut only to make more tasks.
    bool in_amx = false;
  };

  struct Task {
    int64_t item = 0;  ///< Of the batch.
    Range rows;
    PanelRange panels;
    int thread = 0;
  };

  Schedule() = default;
  Schedule(const Shape& shape, int threads);

  /// How many threads may take part, and so need scratch memory.
  int threads() const { return threads_; }
  int64_t most_rows() const { return rows_.step; }
  int64_t most_panels() const { return panels_.step; }
  const Pieces& blocks() const { return rows_; }
  int64_t task_count() const { return batch_ * rows_.count * panels_.count; }

  /// Each thread goes through the panels for one block of rows before it takes the next block.
  template <class Function>
  void run(ThreadPool& pool, const Function& function) const {
    if (task_count() == 1) return function(Task{0, {0, rows_.total}, {{0, panels_.total}}, 0});
    run_tasks(pool, threads_ > 1, task_count(),
              [&](int64_t index, int thread) { function(task(index, thread)); });
  }

 private:
  Task task(int64_t index, int thread) const;

  int64_t batch_ = 0;
  Pieces rows_;
  Pieces panels_;
  int threads_ = 1;
};

}  // namespace supple::cpu
