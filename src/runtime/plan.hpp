#pragma once

#include <memory_resource>

#include "runtime/program.hpp"

namespace supple::runtime {

/// A region bound for some values of its symbols: argument blocks and a memory layout.
class Plan final : Binder {
 public:
  /// Throws `RunError` if the sizes break a constraint.
  Plan(const Region& region, std::span<const int64_t> symbols);

  bool serves(const Region& region, std::span<const int64_t> symbols) const {
    for (const auto& [target, symbol] : region.sizes.loads) {
      if (registers[target] != symbols[symbol]) return false;
    }
    return true;
  }

  std::vector<int64_t> registers;
  std::vector<BoundKernel> kernels;
  std::vector<const Launch*> launches;  ///< Of each kernel.
  std::vector<int64_t> works;           ///< Likewise: its share of `work`.
  int64_t workspace_bytes = 0;
  int64_t work = 0;  ///< A rough measure of a run's length, in bytes touched.
  std::unique_ptr<Recording> recording;

 private:
  math::Address scratch(int64_t bytes) override;
  void* allocate(int64_t bytes) override;

  std::pmr::monotonic_buffer_resource arena_;
  int64_t scratch_end_ = 0;
};

/// The plans of one region in one context. When it is full, the one unused for longest goes.
class PlanCache {
 public:
  static constexpr std::size_t capacity = 128;

  Plan* find(const Region& region, std::span<const int64_t> symbols) {
    if (!entries_.empty() && entries_.back().plan->serves(region, symbols)) return entries_.back().plan.get();
    return search(region, symbols);
  }

  Plan& add(const Region& region, std::span<const int64_t> symbols);

 private:
  struct Entry {
    std::uint64_t hash = 0;
    std::unique_ptr<Plan> plan;
  };

  Plan* search(const Region& region, std::span<const int64_t> symbols);

  std::vector<Entry> entries_;  // The most recent last.
};

}  // namespace supple::runtime
