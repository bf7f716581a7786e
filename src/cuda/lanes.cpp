#include "cuda/lanes.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace supple::cuda {
namespace {

constexpr int max_lanes = 4;

/// For each lane, one more than the number of a launch on it, or 0. A launch's own clock has the latest that
/// it comes after or is.
using Clock = std::array<int, max_lanes>;

void join(Clock& clock, const Clock& other) {
  for (int lane = 0; lane < max_lanes; ++lane) clock[lane] = std::max(clock[lane], other[lane]);
}

/// A base with the start of a cell, if that is the workspace.
using Resource = std::pair<runtime::SlotId, runtime::Register>;
constexpr Resource scratch{runtime::workspace_base, -1};
constexpr Resource status{runtime::status_base, 0};

struct Touches {
  Clock written{};
  Clock touched{};
};

Resource resource_of(const runtime::Use& use) {
  return {use.base, use.base == runtime::workspace_base ? use.offset : 0};
}

std::vector<std::pair<Resource, bool>> resources_of(const Claimant& launch) {
  std::vector<std::pair<Resource, bool>> resources;
  for (const runtime::Use& use : launch.uses) resources.emplace_back(resource_of(use), use.written);
  if (launch.uses_scratch) resources.emplace_back(scratch, true);
  if (launch.touches_status || launch.is_ordered) resources.emplace_back(status, true);
  return resources;
}

/// The lane whose last launch it follows most closely; or else an empty one, or the one that has rested
/// longest.
int choose_lane(const Clock& needed, const Clock& tails) {
  int best = -1;
  for (int lane = 0; lane < max_lanes; ++lane) {
    if (needed[lane] == tails[lane] && (best < 0 || tails[lane] > tails[best])) best = lane;
  }
  return best >= 0 ? best : static_cast<int>(std::ranges::min_element(tails) - tails.begin());
}

/// The launches that `clock` names, without those that another of them follows.
std::vector<int> latest(const Clock& clock, const std::vector<Clock>& clocks) {
  std::vector<int> launches;
  for (int lane = 0; lane < max_lanes; ++lane) {
    const auto follows = [&](int other) {
      return other > clock[lane] && clocks[other - 1][lane] >= clock[lane];
    };
    if (clock[lane] > 0 && std::ranges::none_of(clock, follows)) launches.push_back(clock[lane] - 1);
  }
  return launches;
}

}  // namespace

bool conflict(std::span<const runtime::Use> a, std::span<const runtime::Use> b) {
  return std::ranges::find_first_of(a, b, [](const runtime::Use& x, const runtime::Use& y) {
           return (x.written || y.written) && resource_of(x) == resource_of(y);
         }) != a.end();
}

Lanes assign_lanes(std::span<const Claimant> launches) {
  Lanes lanes;
  std::map<Resource, Touches> touches;
  std::vector<Clock> clocks;
  Clock tails{};
  for (const Claimant& launch : launches) {
    const auto resources = resources_of(launch);
    Clock clock = launch.is_ordered && !clocks.empty() ? clocks.back() : Clock{};
    for (const auto& [resource, writes] : resources)
      join(clock, writes ? touches[resource].touched : touches[resource].written);
    const int lane = choose_lane(clock, tails);
    if (tails[lane] > 0) join(clock, clocks[tails[lane] - 1]);
    lanes.predecessors.push_back(latest(clock, clocks));

    tails[lane] = clock[lane] = static_cast<int>(clocks.size()) + 1;
    clocks.push_back(clock);
    for (const auto& [resource, writes] : resources) {
      join(touches[resource].touched, clock);
      if (writes) touches[resource].written = clock;
    }
  }
  lanes.count = static_cast<int>(max_lanes - std::ranges::count(tails, 0));
  lanes.ends = latest(tails, clocks);
  return lanes;
}

}  // namespace supple::cuda
