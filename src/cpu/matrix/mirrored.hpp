#pragma once

#include <memory>

#include "cpu/matrix/product.hpp"
#include "cpu/matrix/scratch.hpp"
#include "cpu/matrix/windows.hpp"

namespace supple::cpu {

/// A bank of long filters on one signal, of which the first are even about their middle and the rest odd, as
/// the cosines and sines of a spectrogram are. Each window is folded into its sums and its differences, which
/// halves both the work and the weights.
class Mirrored {
 public:
  class Plan {
   public:
    Plan(const Windows& windows, const Schedule& schedule, int64_t row_floats, runtime::Binder& binder)
        : windows_(windows),
          schedule_(schedule),
          folded_(binder, schedule.threads(), schedule.most_rows() * row_floats),
          block_in_folded_(binder, schedule.threads()) {}

    const Windows& windows() const { return windows_; }
    const Schedule& schedule() const { return schedule_; }

   private:
    friend Mirrored;

    Windows windows_;
    Schedule schedule_;
    PerThread<float> folded_;
    LastBlock block_in_folded_;
  };

  /// Null unless the filters are such.
  static std::unique_ptr<const Mirrored> prepare(const math::Conv& conv, const Tiles& tiles, Device& device);

  /// Tap `k` mirrors tap `axis - k`.
  Mirrored(const math::Conv& conv, int64_t axis, int64_t even_filters, const Tiles& tiles, Device& device);

  Plan bind(const math::Conv& conv, const Windows& windows, int threads, runtime::Binder& binder) const;
  void run(const Plan& plan, const math::Conv& conv, Output output, Stream& stream) const;

 private:
  void fold(const float* window, float* sums, float* differences) const;

  const Tiles& tiles_;
  int64_t taps_;
  int64_t axis_;
  int64_t depth_;
  int64_t pitch_;  // From a window's sums to its differences.
  PackedWeights weights_;
  std::vector<Panel> panels_;
};

}  // namespace supple::cpu
