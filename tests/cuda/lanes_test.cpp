#include "cuda/lanes.hpp"

#include <gtest/gtest.h>

#include <random>

namespace supple::cuda {
namespace {

using runtime::Use;

Use cell(int start, bool written) {
  return {.base = runtime::workspace_base, .offset = start, .written = written};
}

bool conflict(const Claimant& a, const Claimant& b) {
  for (const Use& x : a.uses) {
    for (const Use& y : b.uses) {
      if (x.offset == y.offset && (x.written || y.written)) return true;
    }
  }
  return (a.uses_scratch && b.uses_scratch) ||
         ((a.is_ordered || a.touches_status) && (b.is_ordered || b.touches_status));
}

TEST(Lanes, AResidualChainWaitsOnlyForTheLaunchBefore) {
  const std::vector<std::vector<Use>> uses{
      {cell(0, true)}, {cell(0, false), cell(1, true)}, {cell(0, false), cell(1, false), cell(2, true)}};
  const Lanes lanes = assign_lanes(std::vector<Claimant>{{uses[0]}, {uses[1]}, {uses[2]}});
  EXPECT_EQ(lanes.count, 1);
  EXPECT_EQ(lanes.predecessors, (std::vector<std::vector<int>>{{}, {0}, {1}}));
}

TEST(Lanes, BranchesPartAndJoin) {
  const std::vector<std::vector<Use>> uses{{cell(0, true)},
                                           {cell(0, false), cell(1, true)},
                                           {cell(0, false), cell(2, true)},
                                           {cell(1, false), cell(2, false), cell(0, true)}};
  const Lanes lanes = assign_lanes(std::vector<Claimant>{{uses[0]}, {uses[1]}, {uses[2]}, {uses[3]}});
  EXPECT_EQ(lanes.count, 2);
  EXPECT_EQ(lanes.predecessors, (std::vector<std::vector<int>>{{}, {0}, {0}, {1, 2}}));
  EXPECT_EQ(lanes.ends, std::vector{3});
}

TEST(Lanes, EveryPairThatConflictsKeepsItsOrder) {
  constexpr int count = 40;
  std::mt19937 random(1);
  const auto one_in = [&](unsigned odds) { return random() % odds == 0; };
  for (int round = 0; round < 300; ++round) {
    std::vector<std::vector<Use>> uses(count);
    std::vector<Claimant> launches;
    for (std::vector<Use>& own : uses) {
      for (const bool written : {false, false, true})
        own.push_back(cell(static_cast<int>(random() % 60), written));
      launches.push_back({own, one_in(10), one_in(20), one_in(20)});
    }
    const Lanes lanes = assign_lanes(launches);

    std::vector<std::uint64_t> ancestors(count);
    std::uint64_t finished = 0;
    for (int i = 0; i < count; ++i) {
      for (const int before : lanes.predecessors[i])
        ancestors[i] |= ancestors[before] | std::uint64_t{1} << before;
      for (int j = 0; j < i; ++j) {
        const bool must_follow = conflict(launches[j], launches[i]) || (launches[i].is_ordered && j == i - 1);
        ASSERT_TRUE(!must_follow || (ancestors[i] >> j & 1) != 0)
            << "round " << round << ": " << j << " and " << i;
      }
    }
    for (const int end : lanes.ends) finished |= ancestors[end] | std::uint64_t{1} << end;
    ASSERT_EQ(finished, (std::uint64_t{1} << count) - 1);
  }
}

}  // namespace
}  // namespace supple::cuda
