#pragma once

#include <memory>
#include <string>

#include "cpu/device.hpp"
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
  bool adds_ = false;
  bool relu_ = false;
  bool fits_tile_ = false;
  bool is_watched_ = false;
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
};

}  // namespace supple::cpu
