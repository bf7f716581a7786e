#pragma once

#include "cuda/matrix/kernels/operands.cuh"
#include "cuda/matrix/kernels/tiles.cuh"

namespace supple::cuda {

/// Makes a dense copy, whose last axis is padded with zeros to whole chunks.
template <class Word, int rank>
void pad_rows(const PadArguments& pad, const Run& run) {
  constexpr int count = chunk_size<Word>;
  const auto& sizes = after<Divisor[rank]>(pad);
  const auto& input = after<Strided<rank>>(sizes);
  auto* const output = run.resolve<Pack<Word, count>>(pad.output);
  enter();
  for_each_index(pad.chunks, [&](int64_t index) {
    Position<rank> position = position_of<rank>(index, sizes);
    const int valid = up_to(count, pad.columns - (position.at[rank - 1] *= count));
    output[index] =
        Chunk<Word>{input.template find<const Word>(run, position), valid}.read(input.column_stride());
  });
}

}  // namespace supple::cuda
