#pragma once

#include <mutex>

#include "cpu/matrix/product.hpp"
#include "cpu/matrix/scratch.hpp"
#include "cpu/matrix/sparse_loops.hpp"

namespace supple::cpu {

/// Multiplies by constant weights the way of sparse_loops.hpp, in launches whose input turns out to be mostly
/// zeros, as it is after a Relu.
class Sparse {
 public:
  class Plan {
   public:
    /// The input has `elements` in all, and each segment of the left side has that `depth`.
    Plan(const Sparse& weights, const Schedule& schedule, int64_t elements, int64_t depth,
         runtime::Binder& binder);

    /// Whether this launch should skip zeros, given a rival that takes `rival_cost` of a plain product's
    /// time.
    bool repays(math::Address input, std::span<const Panel> panels, double rival_cost,
                const Stream& stream) const;

    /// As `cpu::multiply`, which does the panels that are left over.
    void multiply(const Left& a, std::span<const Panel> panels, const Schedule::Task& task, Output output,
                  const Stream& stream) const;

   private:
    const Sparse& weights_;
    int64_t elements_;
    Pieces chunks_;
    PerThread<float> partial_sums_;
  };

  /// `depth` is that of all the weights.
  Sparse(const Tiles& tiles, int64_t depth) : tiles_(tiles), depth_(depth) {}

  /// Whether these weights could gain, with runs of that depth. If so, fits the shape's tasks to them.
  bool suits(std::span<const Panel> panels, int64_t run_depth, Schedule::Shape& shape) const;

  const Plan* bind(const Schedule& schedule, int64_t elements, int64_t depth, runtime::Binder& binder) const {
    return new (binder.table<Plan>(1)) Plan(*this, schedule, elements, depth, binder);
  }

 private:
  bool are_finite(std::span<const Panel> panels) const;
  bool go_together(std::span<const Panel> panels) const;

  const Tiles& tiles_;
  const SparseLoops& loops_ = SparseLoops::chosen();
  int64_t depth_;
  // Zero times an infinity is NaN. The first launch that would skip zeros has the weights checked.
  mutable std::once_flag checked_;
  mutable bool are_finite_ = false;
};

}  // namespace supple::cpu
