#include "observe/profiler.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace supple::observe {

void Profiler::kernel_ends(const runtime::RegionRun& run, std::size_t index, double seconds,
                           const char* /*failure*/) {
  const runtime::Launch& launch = *run.plan.launches[index];
  const std::lock_guard lock(mutex_);
  Total& kind = kernels_[launch.name];
  Total& own = launches_[&launch];
  if (own.calls == 0) {
    kind.name = launch.name;
    own.name = fmt::format("{} {} | {}", launch.name, launch.kernel->describe(run.plan.kernels[index].args),
                           launch.origins);
  }
  for (Total* total : {&kind, &own}) {
    ++total->calls;
    total->seconds += seconds;
  }
}

std::string Profiler::table() const {
  const std::lock_guard lock(mutex_);
  double whole = 0;
  for (const auto& [name, total] : kernels_) whole += total.seconds;
  const auto section = [&](const auto& totals, const char* title) {
    std::vector<Total> rows;
    for (const auto& [key, total] : totals) rows.push_back(total);
    std::ranges::stable_sort(rows, std::greater(), &Total::seconds);
    std::string text =
        fmt::format("{:>6} {:>11} {:>8} {:>11}  {}\n", "share", "total ms", "calls", "each us", title);
    for (const auto& [name, calls, seconds] : rows) {
      text += fmt::format("{:5.1f}% {:11.3f} {:8} {:11.2f}  {}\n", 100 * seconds / whole, seconds * 1e3,
                          calls, seconds * 1e6 / static_cast<double>(calls), name);
    }
    return text;
  };
  return section(kernels_, "kernel") + "\n" + section(launches_, "launch, as first seen | nodes");
}

}  // namespace supple::observe
