#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cpu/device.hpp"
#include "cpu/matrix/finish.hpp"
#include "cpu/matrix/scratch.hpp"
#include "cpu/matrix/tile.hpp"
#include "cpu/tape.hpp"

namespace supple::cpu {

/// An epilogue for one shape. Each operand has the axes of `batch`, then rows and columns.
struct BoundEpilogue {
  math::Array<int64_t> batch;
  math::Array<math::Operand> operands;
  math::Array<DataType> types;
  /// Null if there is no more to do than these two, which the tile does in its registers.
  const CompiledTape* tape = nullptr;
  bool adds = false;
  Ending ending;
  /// The tape, if the float status watches one that the tile can do.
  const CompiledTape* watched_tape = nullptr;
  /// Tried before the tape, which it can stand in for while all is finite.
  Finish finish;
  /// Where the sums wait for an epilogue that narrows them, in rows of `scratch_columns`.
  PerThread<float> scratch;
  int64_t scratch_columns = 0;

  /// Makes room for so many rows of a panel in each thread, if the result is not float32.
  void reserve(DataType result, int64_t rows, const Tiles& tiles, int threads, runtime::Binder& binder);

  /// Calls `compute` with the epilogue to use. The tile can tell only that something is not finite, so then
  /// the kernel runs again, with the tape to say what.
  template <class Compute>
  void run(const Compute& compute) const {
    if (watched_tape == nullptr) return compute(*this);
    std::atomic<bool> doubt = false;
    compute({batch, operands, types, nullptr, adds, {ending.relu, &doubt}});
    if (doubt) compute({batch, operands, types, watched_tape});
  }

  std::string describe() const;
};

class PreparedEpilogue {
 public:
  explicit PreparedEpilogue(const math::Epilogue& epilogue);

  BoundEpilogue bind(const math::Epilogue& epilogue, math::Array<int64_t> batch = {}) const;

 private:
  std::unique_ptr<const CompiledTape> tape_;
  std::optional<SimpleEpilogue> simple_;
  Finish finish_;
};

/// Where the sums of one product of a batch go, and what happens to them on the way.
class Output {
 public:
  /// Sums that are stored as they are.
  explicit Output(Rows<float> target) : target(target) {}

  Output(Rows<float> target, const float* bias, const BoundEpilogue& epilogue, const Stream& stream,
         int64_t item = 0)
      : target(target),
        bias(bias),
        ending(epilogue.ending),
        epilogue_(&epilogue),
        stream_(&stream),
        item_(item) {
    if (!epilogue.adds) return;
    const BlockInput operand = locate(0, 0, 0);
    addend = {static_cast<const float*>(operand.data), operand.row_stride};
  }

  /// For a dense matrix of `columns`, which may hold 16-bit floats. Tasks work through `on`.
  Output(math::Address matrix, int64_t columns, const float* bias, const BoundEpilogue& epilogue,
         const Stream& stream, int64_t item = 0)
      : Output(Rows<float>{stream.resolve<float>(matrix), columns}, bias, epilogue, stream, item) {
    if (is_half(matrix.type)) narrow_ = {stream.resolve<std::uint16_t>(matrix), columns};
  }

  /// The same, with that thread's scratch.
  Output on(int thread) const {
    Output own = *this;
    if (narrow_) own.scratch_ = {epilogue_->scratch.of(*stream_, thread), epilogue_->scratch_columns};
    return own;
  }

  /// Says that the next sums are those of one panel, from that element on. If the output is 16-bit, the
  /// target then leads to the scratch, past its first `rows_in_use`.
  void start_block(int64_t row, int64_t column, int64_t rows_in_use = 0) {
    if (scratch_) target = scratch_.from(rows_in_use - row, -column);
  }

  /// Has the tile do the whole epilogue of a last strip, which starts at that element. Returns false, with
  /// the strip still to be done, if the types differ or a value is not finite.
  bool narrow_in_tile(const Tiles& tiles, Strip& strip, int64_t row, int64_t column) const;

  /// Makes row 0 stand for `row` of the epilogue's operands. The target is left as it is.
  void start_operands_at(int64_t row) {
    first_row_ = row;
    addend = addend.from(row, 0);
  }

  /// Does what the tile could not, on a block of the target.
  void run_tape(Range rows, Range columns) const {
    if (epilogue_ != nullptr && epilogue_->tape != nullptr) evaluate(rows, columns);
  }

  Rows<float> target;
  const float* bias = nullptr;
  float scale = 1;
  Rows<const float> addend;
  Ending ending;

 private:
  BlockInput locate(int64_t operand, int64_t row, int64_t column) const;
  void evaluate(Range rows, Range columns) const;

  const BoundEpilogue* epilogue_ = nullptr;
  const Stream* stream_ = nullptr;
  int64_t item_ = 0;
  int64_t first_row_ = 0;
  Rows<std::uint16_t> narrow_;
  Rows<float> scratch_;
};

}  // namespace supple::cpu
