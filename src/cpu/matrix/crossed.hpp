#pragma once

#include <mutex>

#include "cpu/matrix/balance.hpp"
#include "cpu/matrix/product.hpp"
#include "cpu/matrix/scratch.hpp"

namespace supple::cpu {

/// Multiplies by constant weights the way of crossed_loops.hpp, for shapes that repay scaling both sides.
/// A thread scales a long block of rows, and then each panel as it comes to it, so the weights stay as they
/// are.
class Crossed {
 public:
  class Plan {
   public:
    Plan(const Crossed& weights, const Schedule& schedule, runtime::Binder& binder);

    /// Its time, as a share of a plain product's.
    static constexpr double cost = 0.9;

    const Schedule& schedule() const { return schedule_; }

    /// Each launch starts with this.
    void forget(const Stream& stream) const;

    /// As `cpu::multiply`, on which it falls back if the rows cannot be scaled.
    void multiply(const Tiles& tiles, const Left& a, std::span<const Panel> panels,
                  const Schedule::Task& task, Output output, const Stream& stream) const;

   private:
    struct Held {
      int64_t item = -1;
      int64_t row = 0;
      bool is_scaled = false;
    };

    const Crossed& weights_;
    Schedule schedule_;
    int64_t pitch_;
    PerThread<Held> held_;
    PerThread<float> rows_;
    PerThread<RowTerms> terms_;
    PerThread<float> panel_;
  };

  /// Null if this processor, this shape or these weights would not gain. The panels are the same each time.
  const Plan* bind(std::span<const Panel> panels, Schedule::Shape shape, int threads,
                   runtime::Binder& binder) const;

 private:
  const CrossedLoops* loops_ = CrossedLoops::chosen();
  // Many models never meet such a shape, so the first that does looks at the weights.
  mutable std::once_flag surveyed_;
  mutable std::optional<Balance> balance_;
};

}  // namespace supple::cpu
