#include "cuda/contests.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "cuda/launch.hpp"

namespace supple::cuda {
namespace {

// A library's kernel does not overlap with its neighbours, so it has to win clearly.
constexpr double winning_ratio = 0.9;
constexpr int rounds = 5;
constexpr int launches_per_round = 4;
constexpr std::size_t max_waiting = 64;
constexpr std::size_t max_verdicts = 1 << 14;

bool has_fixed_addresses(const runtime::Launch& launch) {
  return !launch.touches_status && std::ranges::all_of(launch.uses, [](const runtime::Use& use) {
    return use.base < runtime::status_base;
  });
}

}  // namespace

/// One launch, apart from its plan.
struct Contests::Entry {
  std::size_t index;
  Challenge challenge;
  std::vector<Step> steps;
  std::vector<std::byte> arguments;
};

/// A stream, and a workspace of zeros that stands in for a context's.
struct Contests::Ring {
  Ring(Device& owner, int64_t workspace_bytes)
      : device(owner),
        context(owner.hardware().context),
        stream(create_stream(context)),
        workspace(owner.allocate(workspace_bytes)),
        scratch(owner.allocate(Rival::scratch_bytes)),
        control(owner.store(&idle, sizeof idle)) {
    check(cuMemsetD8Async(device_pointer(workspace.get()), 0, workspace_bytes, stream.get()),
          "clearing memory");
  }
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring() { cuStreamSynchronize(stream.get()); }

  /// Not as a graph: while any stream captures, the application may not wait for the whole GPU.
  double time(const std::function<void()>& launch) const {
    launch();  // The others are queued while this one runs.
    check(cuEventRecord(start.get(), stream.get()), "timing a kernel");
    for (int i = 0; i < launches_per_round; ++i) launch();
    check(cuEventRecord(end.get(), stream.get()), "timing a kernel");
    check(cuStreamSynchronize(stream.get()), "timing a kernel");
    return seconds_between(start, end) / launches_per_round;
  }

  /// The least time of each, as the application's own work may come between.
  bool is_won(const Entry& entry, const Rival& rival) const {
    const ConstMemory arguments = device.store(entry.arguments.data(), std::ssize(entry.arguments));
    const Run run{.workspace = reinterpret_cast<char*>(workspace.get()),
                  .control = reinterpret_cast<Control*>(const_cast<std::byte*>(control.get()))};
    const auto ours = [&] {
      for (const Step& step : entry.steps)
        launch(step, arguments.get() + step.offset, run, stream.get(), false);
    };
    const auto theirs = [&] { rival.launch(stream.get(), workspace.get(), scratch.get()); };
    double our_time = 1e9;
    double their_time = 1e9;
    for (int round = 0; round < rounds; ++round) {
      our_time = std::min(our_time, time(ours));
      their_time = std::min(their_time, time(theirs));
    }
    device.log(fmt::format("{}: {:.1f} us, and {:.1f} us in the library", entry.challenge.key, 1e6 * our_time,
                           1e6 * their_time));
    return their_time < winning_ratio * our_time;
  }

  static constexpr Control idle{.has_failed = 1,
                                .has_alarm = 1};  // So that no kernel reports what the zeros make it do.

  Device& device;
  CUcontext context;
  StreamHandle stream;
  Memory workspace;
  Memory scratch;
  ConstMemory control;
  EventHandle start = create_event(context, true);
  EventHandle end = create_event(context, true);
};

std::future<Winners> Contests::enter(const runtime::Leg& leg) {
  const runtime::Plan& plan = *leg.plan;
  std::vector<Entry> entries;
  for (std::size_t i = 0; i < plan.kernels.size(); ++i) {
    const Work* work = work_of(plan.kernels[i]);
    if (work == nullptr || !has_fixed_addresses(*plan.launches[i])) continue;
    if (std::optional<Challenge> challenge = work->kernel->challenge(work->parameters)) {
      entries.push_back({i,
                         *std::move(challenge),
                         {work->steps.begin(), work->steps.end()},
                         {work->arguments.begin(), work->arguments.end()}});
    }
  }
  const std::lock_guard lock(mutex_);
  if (entries.empty() || waiting_.size() >= max_waiting) return {};
  if (!thread_.joinable()) thread_ = std::thread([this] { work(); });
  changed_.notify_one();
  return waiting_
      .emplace_back([this, program = leg.frame->program, entries = std::move(entries),
                     kernels = plan.kernels.size(),
                     bytes = plan.workspace_bytes] { return hold(entries, kernels, bytes); })
      .get_future();
}

void Contests::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
  waiting_.clear();
}

void Contests::work() {
  const Current current(device_.hardware().context);
  CUstreamCaptureMode mode =
      CU_STREAM_CAPTURE_MODE_RELAXED;  // So that its calls do not spoil the application's captures.
  cuThreadExchangeStreamCaptureMode(&mode);
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_stopping_ || !waiting_.empty(); });
    if (is_stopping_) return;
    std::packaged_task<Winners()> contest = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    contest();
  }
}

Winners Contests::hold(const std::vector<Entry>& entries, std::size_t kernels, int64_t workspace_bytes) {
  if (verdicts_.size() > max_verdicts) verdicts_.clear();
  Winners winners(kernels);
  if (!device_.has_plenty_of_room(workspace_bytes + Rival::scratch_bytes)) return winners;
  std::optional<Ring> ring;
  for (const Entry& entry : entries) {
    const auto [verdict, is_new] = verdicts_.emplace(entry.challenge.key, false);
    if (is_stopping_ || !(is_new || verdict->second)) continue;
    try {
      const std::shared_ptr<const Rival> rival = entry.challenge.make();
      if (rival && is_new)
        verdict->second = (ring ? *ring : ring.emplace(device_, workspace_bytes)).is_won(entry, *rival);
      if (verdict->second) winners[entry.index] = rival;
    } catch (const Error& error) {
      device_.log(fmt::format("{} stays with Supple's own kernel: {}", entry.challenge.key, error.what()));
    }
  }
  return winners;
}

}  // namespace supple::cuda
