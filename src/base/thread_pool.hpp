#pragma once

#include <cstdint>
#include <memory>

namespace supple {

/// How many threads this process may use, from its affinity, its cgroup's quota and `OMP_NUM_THREADS`.
int available_threads();

/// A few workers that help the calling thread. They start when first needed, also after a `fork`.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  /// The most threads that work on one call, the caller among them.
  int size() const { return size_; }

  /// Calls `task(index, thread)` once for each index below `count`, and returns when all are done.
  ///
  /// `thread` is below `size()`, and no two tasks of one call run at once with the same. Each thread starts
  /// on its own contiguous share of the indices, the same from call to call, so that its data stays in its
  /// cache; one that finishes early takes from the others. If the pool is busy, the caller does all the work
  /// itself. The first exception that a task throws is thrown here. Does not allocate.
  template <class Task>
  void run(std::int64_t count, const Task& task) {
    if (count == 1) return task(std::int64_t{0}, 0);
    dispatch(count, &task, [](const void* erased, std::int64_t index, int thread) {
      (*static_cast<const Task*>(erased))(index, thread);
    });
  }

  /// Between these, workers that have been woken spin for the next call rather than sleep. Calls may nest,
  /// and a thread releases what it held itself.
  void hold();
  void release();

  /// Whether this thread has woken the workers during its hold, so that another call is likely to be cheap.
  bool is_awake() const;

 private:
  using Invoke = void (*)(const void* task, std::int64_t index, int thread);
  void dispatch(std::int64_t count, const void* task, Invoke invoke);

  struct State;
  int size_;
  std::unique_ptr<State> state_;
};

}  // namespace supple
