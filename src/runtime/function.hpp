#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "base/mutex.hpp"
#include "runtime/program.hpp"

namespace supple::runtime {

/// A model, or a part of one, with the variants that it has been lowered to. Thread-safe.
///
/// A call takes the oldest variant whose guard it passes, so the same input always meets the same kernels.
class Function {
 public:
  static constexpr std::size_t max_variants = 32;

  using Variants = std::vector<std::shared_ptr<const Program>>;

  /// Makes a variant whose guard the examples pass. Only small integer examples have their elements.
  /// `earlier` is the number of variants made before.
  using Lower = std::function<std::shared_ptr<const Program>(std::span<const Tensor> examples, int earlier)>;

  explicit Function(Lower lower) : lower_(std::move(lower)) {}

  /// How many variants there have been.
  int version() const { return version_.load(std::memory_order_acquire); }

  /// The variants, oldest first, and their version.
  std::pair<Variants, int> variants() const {
    const std::lock_guard lock(list_mutex_);
    return {variants_, version()};
  }

  void add(std::shared_ptr<const Program> variant) {
    const std::lock_guard lock(list_mutex_);
    // The first is the usual case, and stays.
    if (variants_.size() == max_variants) variants_.erase(variants_.begin() + 1);
    variants_.push_back(std::move(variant));
    version_.fetch_add(1, std::memory_order_release);
  }

  /// Lowers a variant for the examples, or gives null if another thread has added one since `seen`.
  /// Calls that fit an existing variant go on meanwhile.
  std::shared_ptr<const Program> extend(std::span<const Tensor> examples, int seen) {
    const std::lock_guard lock(lowering_mutex_);
    if (version() != seen) return nullptr;
    auto variant = lower_(examples, seen);
    add(variant);
    return variant;
  }

  /// Whether the last try at a variant was stopped by a timeout.
  std::atomic<bool> has_timed_out{false};

 private:
  Lower lower_;
  Mutex lowering_mutex_;
  mutable Mutex list_mutex_;
  Variants variants_;
  std::atomic<int> version_{0};
};

}  // namespace supple::runtime
