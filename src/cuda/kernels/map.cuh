#pragma once

#include "cuda/kernels/tape.cuh"
#include "cuda/kernels/walk.cuh"

namespace supple::cuda {

template <class Tape, int rank, int count>
void map(const MapArguments& arguments, const Run& run) {
  auto* const output = run.resolve<typename Tape::Result>(arguments.output);
  after<Walk<rank, Tape::inputs>>(arguments).template for_each_piece<count>(run, [&](const auto& piece) {
    store(Tape::template evaluate<count>(run, arguments.origins, piece), output + piece.index, 1,
          piece.valid);
  });
}

}  // namespace supple::cuda
