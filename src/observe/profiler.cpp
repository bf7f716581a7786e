#include "observe/profiler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "runtime/executor.hpp"

namespace supple::observe {
namespace {

using Seconds = std::chrono::duration<double>;

void add(Cost& total, const Cost& part) {
  total.calls += part.calls;
  total.seconds += part.seconds;
  total.bytes += part.bytes;
  total.operations += part.operations;
}

/// A broadcast counts once, and a Gather's table for no more than its output.
double bytes_touched(const runtime::KernelRun& kernel) {
  const runtime::RegionRun& run = kernel.run;
  const runtime::Launch& launch = kernel.launch();
  auto bytes = static_cast<double>(launch.packed_bytes);
  for (const runtime::Use& use : launch.uses) {
    double count = 1;
    for (std::size_t axis = 0; axis < use.sizes.size(); ++axis) {
      const int64_t size = run.details[use.sizes[axis]];
      if (size == 0 || run.details[use.strides[axis]] != 0) count *= static_cast<double>(size);
    }
    if (launch.is_sparse) count = std::min(count, static_cast<double>(run.plan.registers[launch.elements]));
    bytes += count * size_of(use.type);
  }
  return bytes;
}

int64_t bytes_in_use(const runtime::RegionRun& run) {
  int64_t bytes = run.plan.workspace_bytes;
  for (const runtime::Slot& slot : run.frame.slots) bytes += slot.capacity;
  return bytes;
}

/// A cell of the workspace is live from a launch that writes it to the last that reads that.
std::vector<int64_t> live_bytes(const runtime::RegionRun& run) {
  const runtime::Plan& plan = run.plan;
  std::vector<int64_t> totals(plan.launches.size());
  std::map<runtime::Register, int64_t> cells;
  int64_t total = bytes_in_use(run) - plan.workspace_bytes;
  const auto set = [&](const runtime::Use& use, int64_t bytes) {
    if (use.base == runtime::workspace_base) total += bytes - std::exchange(cells[use.offset], bytes);
  };
  for (std::size_t i = totals.size(); i-- > 0;) {
    for (const runtime::Use& use : plan.launches[i]->uses) set(use, plan.registers[use.bytes]);
    totals[i] = total;
    for (const runtime::Use& use : plan.launches[i]->uses) {
      if (use.written) set(use, 0);
    }
  }
  return totals;
}

std::vector<Cost> costliest_first(const std::map<std::string, Cost>& costs) {
  std::vector<Cost> sorted;
  for (const auto& [name, cost] : costs) sorted.emplace_back(cost).name = name;
  std::ranges::stable_sort(sorted, std::greater(), &Cost::seconds);
  return sorted;
}

}  // namespace

void Profiler::region_starts(const runtime::RegionRun& run) {
  Stream now{run.stream.executor().step(), live_bytes(run)};
  const std::lock_guard lock(mutex_);
  Stream& stream = streams_[run.stream_id()];
  if (stream.step != now.step) ++runs_;
  stream = std::move(now);
}

void Profiler::kernel_ends(const runtime::KernelRun& kernel) {
  const runtime::RegionRun& run = kernel.run;
  const runtime::Launch& launch = kernel.launch();
  const double operations = static_cast<double>(run.plan.registers[launch.elements]) *
                            static_cast<double>(run.details[launch.effort]);
  Event event{nullptr,
              run.stream_id(),
              Seconds(kernel.start - origin_).count(),
              Seconds(kernel.end - kernel.start).count(),
              bytes_touched(kernel),
              operations,
              bytes_in_use(run)};

  const std::lock_guard lock(mutex_);
  Site& site = sites_[fmt::format("{} for {}", launch.name, launch.origins)];
  if (site.cost.calls == 0)
    site = {launch.name, {launch.nodes.begin(), launch.nodes.end()}, {.details = kernel.describe()}};
  add(site.cost,
      {.calls = 1, .seconds = event.seconds, .bytes = event.bytes, .operations = event.operations});
  peak_bytes_ = std::max(peak_bytes_, event.bytes_in_use);
  event.site = &site;
  event.live_bytes = streams_[event.stream].live_bytes.at(kernel.index);
  event.step = streams_[event.stream].step;
  if (events_.size() == max_events) events_.pop_front();
  events_.push_back(event);
}

ProfileTotals Profiler::totals() const {
  const std::lock_guard lock(mutex_);
  std::map<std::string, Cost> kernels;
  std::map<std::string, Cost> launches;
  std::map<std::string, Cost> nodes;
  double seconds = 0;
  for (const auto& [name, site] : sites_) {
    seconds += site.cost.seconds;
    launches[name] = site.cost;
    add(kernels[site.kernel], site.cost);
    for (const std::string& node : site.nodes) {
      Cost& cost = nodes[node];
      add(cost, site.cost);
      cost.details += (cost.details.empty() ? "" : ", ") + site.kernel;
      if (site.nodes.size() > 1) cost.details += fmt::format(" (fused, {} nodes)", site.nodes.size());
    }
  }
  return {costliest_first(kernels),
          costliest_first(launches),
          costliest_first(nodes),
          seconds,
          peak_bytes_,
          runs_};
}

std::vector<Profiler::Event> Profiler::events() const {
  const std::lock_guard lock(mutex_);
  return {events_.begin(), events_.end()};
}

std::vector<std::pair<const Profiler::Site*, Cost>> Profiler::sites() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::pair<const Site*, Cost>> all;
  for (const auto& [name, site] : sites_) all.emplace_back(&site, site.cost);
  return all;
}

std::string to_table(const ProfileTotals& totals) {
  constexpr std::size_t shown = 30;
  std::string text = fmt::format("{:.3f} ms in kernels; at most {} bytes in use besides weights\n",
                                 totals.seconds * 1e3, totals.peak_bytes);
  const auto add_section = [&](const std::vector<Cost>& costs, const char* title) {
    text += fmt::format("\n{:>6} {:>10} {:>7} {:>10} {:>8} {:>7}  {}\n", "share", "total ms", "calls",
                        "each us", "GFLOP/s", "GB/s", title);
    for (const Cost& cost : std::span(costs).first(std::min(costs.size(), shown))) {
      const double nanoseconds = std::max(cost.seconds * 1e9, 1.0);
      text +=
          fmt::format("{:5.1f}% {:10.3f} {:7} {:10.2f} {:8.1f} {:7.1f}  {}{}{}\n",
                      100 * cost.seconds / totals.seconds, cost.seconds * 1e3, cost.calls,
                      cost.seconds * 1e6 / static_cast<double>(cost.calls), cost.operations / nanoseconds,
                      cost.bytes / nanoseconds, cost.name, cost.details.empty() ? "" : ": ", cost.details);
    }
    if (costs.size() > shown) text += fmt::format("and {} more\n", costs.size() - shown);
  };
  add_section(totals.kernels, "kernel");
  add_section(totals.launches, "launch");
  add_section(totals.nodes, "node, with all that it is fused with");
  return text;
}

}  // namespace supple::observe
