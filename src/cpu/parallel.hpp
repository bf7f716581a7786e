#pragma once

#include <algorithm>

#include "base/thread_pool.hpp"
#include "cpu/matrix/range.hpp"
#include "math/arguments.hpp"

namespace supple::cpu {

/// Calls `work(begin, end)` on ranges that cover `[0, count)`, in contiguous shares for the pool's
/// threads if that pays. `nanoseconds` is a rough time for all of it on one core. No result may depend on the
/// ranges.
/// `work` also gets the thread's number, if it takes one.
template <class Work>
void parallel_for(ThreadPool& pool, int64_t count, double nanoseconds, const Work& work) {
  const auto run = [&](int64_t begin, int64_t end, int thread) {
    if constexpr (requires { work(begin, end); }) {
      work(begin, end);
    } else {
      work(begin, end, thread);
    }
  };
  // A spinning worker starts within a microsecond; waking one takes several, and a system call.
  constexpr double shortest_task = 1500;
  constexpr double worth_waking = 10000;
  if (nanoseconds < 2 * shortest_task || pool.size() == 1 ||
      (nanoseconds < worth_waking && !pool.is_awake())) {
    return run(0, count, 0);
  }
  // Long work is cut finer, so that a thread that starts late holds nothing up.
  const int64_t each =
      static_cast<int64_t>(std::clamp(nanoseconds / (4 * shortest_task * pool.size()), 1.0, 16.0));
  const int64_t tasks =
      std::min({count, each * pool.size(), static_cast<int64_t>(nanoseconds / shortest_task)});
  const auto start_of = [=](int64_t task) { return count / tasks * task + count % tasks * task / tasks; };
  pool.run(tasks, [&](int64_t task, int thread) { run(start_of(task), start_of(task + 1), thread); });
}

}  // namespace supple::cpu
