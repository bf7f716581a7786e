#include "base/thread_pool.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <stdexcept>
#include <thread>
#include <vector>

namespace supple {
namespace {

using std::int64_t;

bool runs_each_task_once(ThreadPool& pool, int64_t count) {
  std::vector<int> runs(count);
  std::vector<std::atomic<bool>> busy(pool.size());
  pool.run(count, [&](int64_t index, int thread) {
    runs[index] += busy.at(thread).exchange(true) ? 100 : 1;
    busy[thread] = false;
  });
  return std::ranges::count(runs, 1) == count;
}

/// Returns only if all of the pool's threads take part.
void meet(ThreadPool& pool) {
  std::atomic<int> arrived = 0;
  pool.run(pool.size(), [&](int64_t, int) {
    for (++arrived; arrived < pool.size();) std::this_thread::yield();
  });
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 3, 16}) {
    ThreadPool pool(threads);
    for (const int64_t count : {0, 1, 2, 3, 17, 1000}) EXPECT_TRUE(runs_each_task_once(pool, count));
    pool.hold();
    for (int call = 0; call < 2000; ++call) ASSERT_TRUE(runs_each_task_once(pool, call % 9));
    pool.release();
  }
}

TEST(ThreadPool, StartsEachThreadOnItsOwnShare) {
  ThreadPool pool(3);
  std::vector<int64_t> first(3, -1);
  std::atomic<int> started = 0;
  pool.run(30, [&](int64_t index, int thread) {
    if (first[thread] >= 0) return;
    first[thread] = index;
    for (++started; started < 3;) std::this_thread::yield();
  });
  EXPECT_EQ(first, (std::vector<int64_t>{0, 10, 20}));
}

TEST(ThreadPool, ThrowsATasksExceptionAndStaysUsable) {
  ThreadPool pool(3);
  for (int64_t failing = 0; failing < 20; ++failing) {
    const auto task = [&](int64_t index, int) {
      if (index >= failing) throw std::range_error("failed");
    };
    EXPECT_THROW(pool.run(20, task), std::range_error);
    EXPECT_TRUE(runs_each_task_once(pool, 20));
  }
}

TEST(ThreadPool, RunsNestedCalls) {
  ThreadPool pool(2);
  std::atomic<int> right = 0;
  pool.run(8, [&](int64_t, int) { right += runs_each_task_once(pool, 5) ? 1 : 0; });
  EXPECT_EQ(right, 8);
}

TEST(ThreadPool, ServesManyCallersAtOnce) {
  ThreadPool pool(3);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      for (int call = 0; call < 1000; ++call) {
        pool.hold();
        EXPECT_TRUE(runs_each_task_once(pool, 7));
        pool.release();
      }
    });
  }
}

TEST(ThreadPool, SleepsWhenIdleEvenIfHeld) {
  ThreadPool pool(2);
  pool.hold();
  meet(pool);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 50);
  meet(pool);
  pool.release();
}

#ifndef __SANITIZE_THREAD__  // Which cannot start threads after a fork.
TEST(ThreadPool, WorksInAChildForkedDuringACall) {
  ThreadPool pool(2);
  std::atomic<int> stage = 0;
  const std::jthread caller([&] {
    pool.run(2, [&](int64_t, int) {
      for (++stage; stage < 3;) std::this_thread::yield();
    });
  });
  while (stage < 2) std::this_thread::yield();
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    meet(pool);
    _exit(runs_each_task_once(pool, 100) ? 0 : 1);
  }
  ++stage;
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

TEST(AvailableThreads, IsCappedByTheEnvironment) {
  unsetenv("OMP_NUM_THREADS");
  const int all = available_threads();
  for (const char* ignored : {"", "0", "-3", "many", "100000"}) {
    setenv("OMP_NUM_THREADS", ignored, 1);
    EXPECT_EQ(available_threads(), all);
  }
  setenv("OMP_NUM_THREADS", "1,4", 1);
  EXPECT_EQ(available_threads(), 1);
  unsetenv("OMP_NUM_THREADS");
}

}  // namespace
}  // namespace supple
