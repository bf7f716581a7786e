#include "cpu/matrix/epilogue.hpp"

#include "cpu/matrix/schedule.hpp"

namespace supple::cpu {

std::string BoundEpilogue::describe() const {
  if (tape != nullptr) return "tape";
  return adds ? ending.relu ? "add,relu" : "add" : ending.relu ? "relu" : "none";
}

PreparedEpilogue::PreparedEpilogue(const math::Epilogue& epilogue) {
  const math::Tape& tape = epilogue.tape;
  if (tape.instructions.empty()) return;
  tape_ = std::make_unique<CompiledTape>(tape);

  is_watched_ = tape.instructions[0].formula == math::Formula::Watch;
  const int extra = is_watched_ ? 1 : 0;  // Both an instruction and an input.
  const math::Instruction& first = tape.instructions[std::min<int64_t>(extra, tape.instructions.size - 1)];
  adds_ = first.formula == math::Formula::Add && tape.inputs.size == 2 + extra &&
          first.operands[0] != first.operands[1];
  const math::Instruction& last = tape.instructions.back();
  relu_ = last.formula == math::Formula::Relu && last.operands[0] == (adds_ ? 2 + 2 * extra : 0);
  fits_tile_ = tape.instructions.size == extra + int{adds_} + int{relu_};
}

BoundEpilogue PreparedEpilogue::bind(const math::Epilogue& epilogue, math::Array<int64_t> batch) const {
  BoundEpilogue bound{batch, epilogue.operands, epilogue.tape.inputs};
  if (fits_tile_ && (!adds_ || epilogue.operands[0].strides.back() == 1)) {
    bound.adds = adds_;
    bound.ending.relu = relu_;
    if (is_watched_) bound.watched_tape = tape_.get();
  } else {
    bound.tape = tape_.get();
  }
  return bound;
}

BlockInput Output::locate(int64_t index, int64_t row, int64_t column) const {
  const math::Operand& operand = epilogue_->operands[index];
  const int64_t row_stride = operand.strides[epilogue_->batch.size];
  const int64_t column_stride = operand.strides.back();
  const int64_t offset =
      offset_of(item_, epilogue_->batch, operand.strides.data) + row * row_stride + column * column_stride;
  return {stream_->resolve<const std::byte>(operand.address + offset * size_of(epilogue_->types[index + 1])),
          row_stride, column_stride};
}

void Output::evaluate(Range rows, Range columns) const {
  float* block = target.from(rows.begin, columns.begin).data;
  BlockInput inputs[math::max_tape_inputs];
  inputs[0] = {block, target.stride, 1};
  for (int64_t index = 0; index < epilogue_->operands.size; ++index) {
    inputs[index + 1] = locate(index, first_row_ + rows.begin, columns.begin);
  }
  epilogue_->tape->run(inputs, rows.size(), columns.size(), block, target.stride);
}

}  // namespace supple::cpu
