// A run as a whole, and its regions.

#include "runtime/executor.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace supple::runtime {
namespace {

// Touching this many bytes takes some tens of microseconds, against which a look at the clock is free.
constexpr int64_t work_between_polls = 2 << 20;
constexpr auto time_between_polls = std::chrono::milliseconds(20);

}  // namespace

Executor::Executor(Device& device, PlanningTotals& totals, int stream_id)
    : device_(device),
      totals_(totals),
      stream_id_(stream_id),
      queues_(!device.shares_host_memory()),
      stream_(device.make_stream()) {
  stream_->set_executor(*this);
}

const Program& Executor::run(Function& function, CallSite& site, std::span<Slot* const> inputs,
                             std::span<Slot* const> outputs, const Supervision& supervision) {
  supervision_ = &supervision;
  budget_ = work_between_polls;
  last_poll_.reset();
  has_had_effects_ = false;
  draw_.launch = 0;
  launches_singly_ =
      queues_ && (supervision.on_failure != nullptr ||
                  std::ranges::any_of(supervision.observers, &Observer::needs_single_launches));

  const Program* program = nullptr;
  stream_->begin();
  try {
    program = &call(function, site, inputs, outputs);
  } catch (...) {
    stream_->abandon();
    stream_->end();
    throw;
  }
  stream_->end();
  return *program;
}

void Executor::write_status(const math::StickyStatus& status) {
  if (!status_) status_ = device_.allocate(sizeof(math::FloatStatus));
  const math::FloatStatus whole{status};  // A run that stopped early may have left findings unsettled.
  stream_->write(status_.get(), &whole, sizeof whole);
}

math::StickyStatus Executor::read_status() {
  math::StickyStatus status{};
  stream_->read(&status, status_.get(), sizeof status);
  return status;
}

std::vector<math::FloatStatus::Fault> Executor::read_faults() {
  math::FloatStatus status{};
  stream_->read(&status, status_.get(), sizeof status);
  return {status.faults, status.faults + status.fault_count};
}

void Executor::poll() {
  budget_ = work_between_polls;
  const auto& [timeout, cancelled, callback, observers, on_failure, before_effects, start] = *supervision_;
  require<RunError>(cancelled == nullptr || !cancelled->load(std::memory_order_relaxed),
                    "the run was cancelled");
  const Clock::time_point now = Clock::now();
  if (!last_poll_) last_poll_ = now;
  if (callback != nullptr && now - *last_poll_ >= time_between_polls) {
    last_poll_ = now;
    (*callback)();
  }
  if (timeout && std::chrono::duration<double>(now - start).count() > *timeout) {
    fail<DeadlineError>("the run passed its timeout of {} s", *timeout);
  }
}

std::pair<Plan*, bool> Executor::prepare(const Region& region, Frame& frame) {
  Plan* known = frame.plans[region.id].find(region, frame.symbols);
  Plan& plan = known != nullptr ? *known : make_plan(region, frame);

  workspace_.claim(plan.workspace_bytes, device_);
  frame.bases[workspace_base] = workspace_.data;
  frame.bases[status_base] = status_.get();
  for (const auto& [slot, bytes] : region.claims) frame.claim(slot, plan.registers[bytes], device_);
  for (const auto& [id, type, sizes] : region.labels) {
    Slot& slot = frame.slots[id];
    slot.type = type;
    slot.shape.resize(sizes.size());
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) slot.shape[axis] = plan.registers[sizes[axis]];
  }
  stream_->set_bases(frame.bases.data());
  frame_ = &frame;
  return {&plan, known == nullptr};
}

void Executor::execute(const RunRegion& step, Frame& frame) {
  const Region& region = frame.program->regions[step.region];
  const auto [plan, is_new] = prepare(region, frame);
  const bool is_observed = launches_singly_ || !supervision_->observers.empty();
  if (queues_ && region.replayable && !launches_singly_) {
    const Leg leg{&frame, &region, plan};
    if (is_observed) return replay_observed({frame, region, *plan, *stream_, is_new}, leg);
    stream_->run(leg);
    return spend(plan->work);
  }
  // An earlier kernel's failure must not be taken for that of one which waits for it.
  const auto waits = [](const Launch& launch) { return launch.is_on_host && !launch.uses.empty(); };
  const bool is_single = is_observed || (queues_ && region.launches.size() > 1);
  if (queues_ && (is_single || std::ranges::any_of(region.launches, waits))) stream_->synchronize();
  if (is_single) return launch_observed({frame, region, *plan, *stream_, is_new});
  launch(region, *plan);
}

Plan& Executor::make_plan(const Region& region, Frame& frame) {
  const Clock::time_point start = Clock::now();
  Plan& plan = frame.plans[region.id].add(region, frame.symbols);
  totals_.nanoseconds += std::chrono::nanoseconds(Clock::now() - start).count();
  totals_.launches += std::ssize(plan.kernels) - plan.borrowed;
  ++totals_.plans;
  return plan;
}

void Executor::launch(const Region& region, Plan& plan) {
  const bool is_long = plan.work > work_between_polls;
  for (const BoundKernel& kernel : plan.kernels) {
    try {
      kernel.launch(kernel.args, *stream_);
    } catch (const Error& error) {
      fail_in({*frame_, region, plan, *stream_, false}, &kernel - plan.kernels.data(), error);
    }
    if (is_long) spend(launch_work + plan.registers[plan.launches[&kernel - plan.kernels.data()]->work]);
  }
  if (!is_long) spend(plan.work);
}

void Executor::launch_observed(const RegionRun& run) {
  for (const auto& observer : supervision_->observers) observer->region_starts(run);
  for (std::size_t i = 0; i < run.plan.kernels.size(); ++i) {
    const Clock::time_point start = Clock::now();
    std::optional<double> seconds;
    const auto report = [&](const char* failure) {
      const auto measured = std::chrono::duration<double>(seconds.value_or(0));
      const auto end = seconds ? start + std::chrono::round<Clock::duration>(measured) : Clock::now();
      const KernelRun kernel{run, i, start, end, failure};
      for (const auto& observer : supervision_->observers) observer->kernel_ends(kernel);
    };
    try {
      stream_->start_timing(run.plan.launches[i]->origins);
      run.plan.kernels[i].launch(run.plan.kernels[i].args, *stream_);
      seconds = stream_->stop_timing();
    } catch (const Error& error) {
      report(error.what());
      fail_in(run, i, error);
    }
    report(nullptr);
    poll();
  }
}

void Executor::replay_observed(RegionRun run, const Leg& leg) {
  run.manner = stream_->run(leg);
  for (const auto& observer : supervision_->observers) observer->region_starts(run);
  const auto report = [&](const KernelFailure* failure) {
    for (std::size_t i = 0; i < run.plan.kernels.size(); ++i) {
      const bool has_failed = failure != nullptr && failure->launch == run.plan.launches[i];
      for (const auto& observer : supervision_->observers)
        observer->kernel_ends({run, i, {}, {}, has_failed ? failure->cause() : nullptr});
      if (has_failed) return;
    }
  };
  try {
    stream_->synchronize();
  } catch (const KernelFailure& failure) {
    report(&failure);
    throw;
  }
  report(nullptr);
  poll();
}

void Executor::fail_in(const RegionRun& run, std::size_t index, const Error& error) {
  if (Observer* observer = supervision_->on_failure)
    observer->kernel_ends({run, index, {}, {}, error.what()});
  rethrow_within(run.plan.launches[index]->origins);
}

}  // namespace supple::runtime
