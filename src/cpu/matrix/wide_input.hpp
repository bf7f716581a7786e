#pragma once

#include "cpu/conversion.hpp"
#include "cpu/matrix/schedule.hpp"
#include "cpu/matrix/scratch.hpp"
#include "cpu/matrix/tile.hpp"

namespace supple::cpu {

/// Gives a task the rows that it reads as float32: where they lie, or widened into its thread's scratch,
/// where they stay for its next task. The tile broadcasts each value for every panel, so it must not convert
/// them.
class WideInput {
 public:
  WideInput() = default;

  WideInput(DataType type, int64_t most_rows, int64_t columns, int threads, runtime::Binder& binder) {
    if (!is_half(type)) return;
    widen_ = {type, DataType::float32};
    columns_ = columns;
    threads_ = threads;
    scratch_ = {binder, threads, most_rows * columns};
    held_ = {binder, threads, 1};
  }

  /// `reach` gives the rows of the input that a block of the schedule's rows reads.
  template <class Reach>
  static WideInput for_blocks(DataType type, const Schedule& schedule, int64_t columns,
                              runtime::Binder& binder, const Reach& reach) {
    int64_t most_rows = 0;
    for (int64_t block = 0; is_half(type) && block < schedule.blocks().count; ++block) {
      most_rows = std::max(most_rows, reach(schedule.blocks()[block]).size());
    }
    return {type, most_rows, columns, schedule.threads(), binder};
  }

  bool widens() const { return bool{widen_}; }

  /// Each launch starts with this.
  void forget(const Stream& stream) const {
    for (int thread = 0; thread < threads_; ++thread) *held_.of(stream, thread) = {};
  }

  /// The whole matrix, of which only `rows` may be read.
  Rows<const float> of(math::Address matrix, int64_t stride, Range rows, const Stream& stream,
                       int thread) const {
    if (!widen_) return {stream.resolve<const float>(matrix), stride};
    float* scratch = scratch_.of(stream, thread);
    const Held wanted{stream.resolve<const void>(matrix.element(rows.begin * stride)), rows.size()};
    if (std::exchange(*held_.of(stream, thread), wanted) != wanted) {
      widen_(wanted.first, stride, scratch, columns_, rows.size(), columns_);
    }
    return Rows<const float>{scratch, columns_}.from(-rows.begin, 0);
  }

 private:
  struct Held {
    const void* first = nullptr;
    int64_t rows = 0;
    bool operator==(const Held&) const = default;
  };

  Conversion widen_;
  int64_t columns_ = 0;
  int threads_ = 0;
  PerThread<float> scratch_;
  PerThread<Held> held_;
};

}  // namespace supple::cpu
