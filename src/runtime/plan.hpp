#pragma once

#include <memory_resource>

#include "runtime/program.hpp"

namespace supple::runtime {

/// What a launch adds to `Plan::work`, however small it is.
inline constexpr int64_t launch_work = 256;

/// A region bound for some values of its symbols: argument blocks and a memory layout.
class Plan final : Binder {
 public:
  /// Throws `RunError` if the sizes break a constraint. What does not fit into `block`, which outlives the
  /// plan, goes on the heap. Launches whose parameters are the same in `model`, if that is given, are not
  /// bound again: from one token of a text to the next, most are.
  Plan(const Region& region, std::span<const int64_t> symbols, std::span<std::byte> block, Plan* model);

  /// Of its argument blocks and tables.
  std::size_t bytes() const { return bytes_; }

  bool serves(const Region& region, std::span<const int64_t> symbols) const {
    for (const auto& [target, symbol] : region.sizes.loads) {
      if (registers[target] != symbols[symbol]) return false;
    }
    return true;
  }

  std::vector<int64_t> registers;
  std::vector<BoundKernel> kernels;
  std::vector<const Launch*> launches;  ///< Of each kernel.
  int64_t workspace_bytes = 0;
  int64_t work = 0;  ///< A rough measure of a run's length, in bytes touched.
  std::unique_ptr<Recording> recording;

  Plan* lender = nullptr;  ///< Whose argument blocks it shares. That one has none, and must outlive it.
  int64_t borrowed = 0;    ///< Kernels.
  int borrowers = 0;       ///< Plans.

 private:
  BoundKernel bind(const Region& region, const Launch& launch, WordCounts starts);
  math::Address scratch(int64_t bytes) override;
  void* allocate(int64_t bytes) override;

  std::pmr::monotonic_buffer_resource arena_;
  std::size_t bytes_ = 0;
  int64_t scratch_end_ = 0;
};

/// The plans of one region in one context. When it is full, the one unused for longest goes, unless others
/// still borrow from it.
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
    std::span<std::byte> block;
    std::unique_ptr<Plan> plan;
  };

  Plan* search(const Region& region, std::span<const int64_t> symbols);
  Plan* likely_lender() const;
  void evict();
  void reserve(std::size_t bytes);

  std::vector<std::unique_ptr<std::byte, void (*)(void*)>> slabs_;
  std::span<std::byte> unused_;  // Of the last slab.
  std::span<std::byte> spare_;   // For the next plan: left by one that has gone.
  std::vector<Entry> entries_;   // The most recent last.
};

}  // namespace supple::runtime
