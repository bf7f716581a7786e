#include "base/thread_pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "base/futex.hpp"

namespace supple {
namespace {

using std::int64_t;
using Invoke = void (*)(const void* task, int64_t index, int thread);

/// The processors that the cgroup's quota pays for, rounded up; 0 without a quota.
int64_t processors_in_quota() {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : 0;
}

/// A number that is never 0, and differs between a process and those forked from it.
std::uint32_t process_generation() {
  static std::atomic<std::uint32_t> generation = 1;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

/// Counted for each thread, so that callers with only small work write to no shared cache line. Its address
/// also names the thread.
thread_local int hold_depth = 0;

/// Polls `ready` for at most a millisecond, and returns whether it came true.
template <class Ready>
bool spin_until(const Ready& ready) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point deadline;
  for (int round = 0;; ++round) {
    for (int poll = 0; poll < 256; ++poll) {
      if (ready()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("isb");
#endif
    }
    if (round == 0) deadline = Clock::now() + std::chrono::milliseconds(1);
    if (Clock::now() > deadline) return false;
    sched_yield();  // The thread that is waited for may need this core.
  }
}

/// One thread's part of a call. A worker polls this cache line, and finds in it all that it needs to start.
struct alignas(128) Share {
  /// The tasks not yet claimed: the first in the low half, and their end in the high half.
  std::atomic<std::uint64_t> range = 0;
  // Only a thread that has claimed a task may read these: the call cannot end before that task does.
  const void* task = nullptr;
  Invoke invoke = nullptr;
  int64_t offset = 0;

  static bool is_empty(std::uint64_t range) { return static_cast<std::uint32_t>(range) == range >> 32; }
  bool has_work() const { return !is_empty(range.load()); }

  /// Claims a task, or returns -1. Others take from the back, so that the owner's part stays contiguous.
  int64_t claim(bool as_owner) {
    std::uint64_t seen = range.load(std::memory_order_relaxed);
    while (!is_empty(seen)) {
      const std::uint64_t rest = as_owner ? seen + 1 : seen - (std::uint64_t{1} << 32);
      if (range.compare_exchange_weak(seen, rest, std::memory_order_acquire, std::memory_order_relaxed)) {
        return offset + static_cast<std::uint32_t>(as_owner ? seen : rest >> 32);
      }
    }
    return -1;
  }
};

/// The workers of one process. One caller at a time may use them.
class Crew {
 public:
  static constexpr int64_t max_tasks = INT32_MAX;

  /// Workers spin between calls while `holder` is set.
  Crew(int size, const std::atomic<const void*>& holder) : shares_(size), holder_(holder) {
    workers_.reserve(size);
    try {
      for (int thread = 1; thread < size; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the others take those shares.
    }
  }

  ~Crew() {
    stopping_ = true;
    wake();
    for (std::thread& worker : workers_) worker.join();
  }

  bool is_from_this_process() const { return generation_ == process_generation(); }

  void run(int64_t offset, int64_t count, const void* task, Invoke invoke) {
    unfinished_.value.store(static_cast<int>(count), std::memory_order_relaxed);
    const int64_t size = std::ssize(shares_);
    const auto start_of = [&](int64_t thread) -> std::uint64_t { return (count * thread + size - 1) / size; };
    for (int64_t thread = 0; thread < size; ++thread) {
      Share& share = shares_[thread];
      share.task = task;
      share.invoke = invoke;
      share.offset = offset;
      share.range.store(start_of(thread) | start_of(thread + 1) << 32, std::memory_order_release);
    }
    wake();
    work(0);
    if (!spin_until([this] { return unfinished_.value.load() == 0; })) {
      for (int seen = 0; (seen = unfinished_.value.load()) != 0;) unfinished_.sleep(seen);
    }
    if (failed_.load(std::memory_order_relaxed)) {
      failed_ = false;
      std::rethrow_exception(std::exchange(error_, nullptr));
    }
  }

 private:
  void wake() {
    // Reading by a write orders this against a worker that is about to sleep: one sees the other.
    if ((alarm_.value.fetch_add(2) & 1) == 0) return;
    alarm_.value.fetch_add(1);
    alarm_.wake(INT32_MAX);
  }

  void serve(int thread) {
    const Share& own = shares_[thread];
    while (!stopping_) {
      const bool in_time = spin_until([&] { return own.has_work() || holder_.load() == nullptr; });
      if (in_time && own.has_work()) {
        work(thread);
      } else if (!in_time || holder_.load() == nullptr) {
        const int seen = alarm_.value.fetch_or(1) | 1;
        if (!own.has_work() && !stopping_) alarm_.sleep(seen);
      }
    }
  }

  void work(int thread) {
    const int size = static_cast<int>(shares_.size());
    int done = 0;
    for (int step = 0; step < size; ++step) {
      Share& share = shares_[thread + step - (thread + step < size ? 0 : size)];
      for (int64_t index = 0; (index = share.claim(step == 0)) >= 0; ++done) {
        try {
          if (!failed_.load(std::memory_order_relaxed)) share.invoke(share.task, index, thread);
        } catch (...) {
          if (!failed_.exchange(true)) error_ = std::current_exception();
        }
      }
    }
    if (done > 0 && unfinished_.value.fetch_sub(done) == done && thread != 0) unfinished_.wake(1);
  }

  const std::uint32_t generation_ = process_generation();
  std::vector<Share> shares_;
  const std::atomic<const void*>& holder_;
  std::vector<std::thread> workers_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
  alignas(128) Futex unfinished_;
  alignas(128) Futex alarm_;  // Odd while a worker sleeps on it.
};

}  // namespace

int available_threads() {
  cpu_set_t allowed;
  int64_t threads = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::thread::hardware_concurrency());
  const char* stated = std::getenv("OMP_NUM_THREADS");
  for (const int64_t limit :
       {processors_in_quota(), stated ? int64_t{std::strtol(stated, nullptr, 10)} : 0}) {
    if (limit > 0) threads = std::min(threads, limit);
  }
  return static_cast<int>(std::max<int64_t>(threads, 1));
}

struct ThreadPool::State {
  /// The thread that woke the workers last, until its hold ends.
  alignas(128) std::atomic<const void*> holder = nullptr;
  /// The generation of the process that is using the crew, so that a fork in mid-call leaves it free.
  alignas(128) std::atomic<std::uint32_t> user = 0;
  std::unique_ptr<Crew> crew;

  /// A fork copies no threads, so a parent's crew can be neither used nor joined.
  void abandon_inherited_crew() {
    if (crew && !crew->is_from_this_process()) std::ignore = crew.release();
  }
};

ThreadPool::ThreadPool(int threads) : size_(std::max(threads, 1)), state_(std::make_unique<State>()) {
  process_generation();
}

ThreadPool::~ThreadPool() {
  state_->holder = nullptr;
  state_->abandon_inherited_crew();
}

void ThreadPool::hold() { ++hold_depth; }

void ThreadPool::release() {
  const void* self = &hold_depth;
  if (--hold_depth == 0 && state_->holder.load(std::memory_order_relaxed) == self) {
    state_->holder.compare_exchange_strong(self, nullptr);
  }
}

bool ThreadPool::is_awake() const { return state_->holder.load(std::memory_order_relaxed) == &hold_depth; }

void ThreadPool::dispatch(int64_t count, const void* task, Invoke invoke) {
  State& state = *state_;
  const std::uint32_t generation = process_generation();
  if (size_ == 1 || count <= 0 || state.user.exchange(generation, std::memory_order_acquire) == generation) {
    for (int64_t index = 0; index < count; ++index) invoke(task, index, 0);
    return;
  }
  const auto free_crew = [](State* used) { used->user.store(0, std::memory_order_release); };
  const std::unique_ptr<State, decltype(free_crew)> in_use(&state, free_crew);
  if (hold_depth > 0 && !is_awake()) state.holder = &hold_depth;
  state.abandon_inherited_crew();
  if (!state.crew) state.crew = std::make_unique<Crew>(size_, state.holder);
  for (int64_t offset = 0; offset < count; offset += Crew::max_tasks) {
    state.crew->run(offset, std::min(count - offset, Crew::max_tasks), task, invoke);
  }
}

}  // namespace supple
