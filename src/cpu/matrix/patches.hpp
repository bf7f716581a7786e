#pragma once

#include "cpu/matrix/schedule.hpp"
#include "cpu/matrix/scratch.hpp"
#include "cpu/matrix/tile.hpp"
#include "cpu/matrix/windowed_input.hpp"

namespace supple::cpu {

/// A convolution's windows as the left side of a product: a table of where their taps lie in the input, which
/// each thread fills for its own rows.
class Patches {
 public:
  struct Form {
    bool in_pairs = false;  ///< The input is read as `bfloat16_pairs`, of half as many channels.
    bool is_plain = false;  ///< Each thread copies its windows into a matrix, in place of the table.
  };

  Patches(const Windows& windows, const math::Conv& conv, Form form, const Tiles& tiles,
          const Schedule& schedule, runtime::Binder& binder);

  const Windows& windows() const { return windows_; }
  const Schedule& schedule() const { return schedule_; }

  /// Calls `function(left, task)` for each task.
  template <class Function>
  void run(math::Address input, Stream& stream, const Function& function) const {
    input_.forget(stream);
    if (!windows_.is_pointwise()) held_.forget(stream, schedule_.threads());
    schedule_.run(stream.pool(), [&](const Schedule::Task& task) {
      function(gather(input_.of(input, windows_, task, stream), task, stream), task);
    });
  }

 private:
  Left gather(const float* input, const Schedule::Task& task, const Stream& stream) const;
  void fill_table(const float* input, Range rows, const float** table, float* padding) const;

  Windows windows_;
  int64_t channels_;
  bool is_plain_;
  Schedule schedule_;
  WindowedInput input_;
  int64_t taps_per_segment_ = 1;
  Left shape_;
  PerThread<const float*> table_;
  PerThread<float> copies_;  // A segment of zeros, then those that lie partly in the padding.
  PerThread<float> matrix_;
  LastBlock held_;
};

}  // namespace supple::cpu
