#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string_view>

#include <supple/data_type.hpp>

#include "onnx/source.hpp"

namespace supple::api {

/// The nodes that have left the range of a reduced precision, and those that are float32 because of it.
/// Thread-safe.
class Repairs {
 public:
  /// Grows with each new overflow. A program from an earlier generation is out of date.
  int generation() const { return generation_.load(std::memory_order_acquire); }

  /// Takes up the faults of a run of `generation`. Returns whether that run should be repeated.
  bool add(std::span<const math::FloatStatus::Fault> faults, int generation, const onnx::SourceModel& source);

  std::set<math::Origin> overflowed() const {
    const std::lock_guard lock(mutex_);
    return overflowed_;
  }

  void add_widened(std::span<const std::string_view> labels) {
    const std::lock_guard lock(mutex_);
    for (const std::string_view label : labels) widened_.insert(ir::token_of(label));
  }

  std::set<math::Origin> widened() const {
    const std::lock_guard lock(mutex_);
    return widened_;
  }

 private:
  mutable std::mutex mutex_;
  std::set<math::Origin> overflowed_;
  std::set<math::Origin> widened_;
  std::atomic<int> generation_{0};
};

/// Whether a `precision` option asks for less than float32.
inline bool is_reduced(std::optional<DataType> precision) { return precision && size_of(*precision) == 2; }

}  // namespace supple::api
