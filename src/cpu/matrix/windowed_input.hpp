#pragma once

#include "cpu/matrix/wide_input.hpp"
#include "cpu/matrix/windows.hpp"

namespace supple::cpu {

/// The input of sliding windows as float32, for a schedule whose rows are their outputs.
class WindowedInput {
 public:
  WindowedInput() = default;
  WindowedInput(DataType type, const Windows& windows, int64_t channels, const Schedule& schedule,
                runtime::Binder& binder)
      : channels_(channels),
        rows_(WideInput::for_blocks(type, schedule, channels, binder,
                                    [&](Range outputs) { return windows.inputs_of(outputs); })) {}

  void forget(const Stream& stream) const { rows_.forget(stream); }

  /// Where the whole input would start. Only the task's own windows may be read.
  const float* of(math::Address input, const Windows& windows, const Schedule::Task& task,
                  const Stream& stream) const {
    return rows_
        .of(input, channels_, rows_.widens() ? windows.inputs_of(task.rows) : Range(), stream, task.thread)
        .data;
  }

 private:
  int64_t channels_ = 0;
  WideInput rows_;
};

}  // namespace supple::cpu
