#include "cpu/matrix/epilogue.hpp"

#include <span>

#include "cpu/matrix/schedule.hpp"

namespace supple::cpu {

std::string BoundEpilogue::describe() const {
  if (tape != nullptr) return finish.loop != nullptr ? "finish" : "tape";
  return adds ? ending.relu ? "add,relu" : "add" : ending.relu ? "relu" : "none";
}

void BoundEpilogue::reserve(DataType result, int64_t rows, const Tiles& tiles, int threads,
                            runtime::Binder& binder) {
  if (!is_half(result)) return;
  scratch_columns = tiles.panel_columns;
  scratch = {binder, threads, rows * scratch_columns};
}

PreparedEpilogue::PreparedEpilogue(const math::Epilogue& epilogue) {
  if (epilogue.tape.instructions.empty()) return;
  tape_ = std::make_unique<CompiledTape>(epilogue.tape);
  simple_ = SimpleEpilogue::of(epilogue.tape);
  if (simple_) finish_ = Finish::of(*simple_);
}

BoundEpilogue PreparedEpilogue::bind(const math::Epilogue& epilogue, math::Array<int64_t> batch) const {
  BoundEpilogue bound{batch, epilogue.operands, epilogue.tape.inputs};
  const bool is_simple = simple_ && (!simple_->addend || epilogue.operands[0].strides.back() == 1);
  if (is_simple && simple_->fits_tile()) {
    bound.adds = simple_->addend.has_value();
    bound.ending.relu = simple_->relu;
    if (simple_->is_watched) bound.watched_tape = tape_.get();
  } else {
    bound.tape = tape_.get();
    if (is_simple) bound.finish = finish_;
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

bool Output::narrow_in_tile(const Tiles& tiles, Strip& strip, int64_t row, int64_t column) const {
  if (!narrow_ || epilogue_->finish.loop == nullptr || strip.b.row_stride == 1) return false;
  const SimpleEpilogue& steps = epilogue_->finish.steps;
  if (strip.b.number_type() != steps.result || steps.addend.value_or(steps.result) != steps.result)
    return false;
  const BlockInput operand = steps.addend ? locate(0, row, column) : BlockInput();
  Narrowing narrowing{narrow_.from(row, column),
                      {static_cast<const std::uint16_t*>(operand.data), operand.row_stride},
                      steps.relu};
  strip.narrowing = &narrowing;
  tiles.multiply(strip);
  strip.narrowing = nullptr;
  return narrowing.is_finite;
}

void Output::evaluate(Range rows, Range columns) const {
  float* block = target.from(rows.begin, columns.begin).data;
  void* results = narrow_ ? static_cast<void*>(narrow_.from(rows.begin, columns.begin).data) : block;
  const int64_t stride = narrow_ ? narrow_.stride : target.stride;
  const auto operand = [&](int64_t index) { return locate(index, first_row_ + rows.begin, columns.begin); };
  if (const Finish& finish = epilogue_->finish; finish.loop != nullptr) {
    const BlockInput addend = finish.steps.addend ? operand(0) : BlockInput();
    if (finish.loop({rows.size(),
                     columns.size(),
                     {block, target.stride},
                     addend.data,
                     addend.row_stride,
                     finish.steps.relu,
                     results,
                     stride})) {
      return;
    }
  }
  BlockInput inputs[math::max_tape_inputs];
  inputs[0] = {block, target.stride, 1};
  for (int64_t index = 0; index < epilogue_->operands.size; ++index) inputs[index + 1] = operand(index);
  if (stride != 1) return epilogue_->tape->run(inputs, rows.size(), columns.size(), results, stride);
  // A single column would fill only one lane of each vector.
  for (BlockInput& input : std::span(inputs, epilogue_->operands.size + 1))
    input = {input.data, 0, input.row_stride};
  epilogue_->tape->run(inputs, 1, rows.size(), results, rows.size());
}

}  // namespace supple::cpu
