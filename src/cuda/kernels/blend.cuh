#pragma once

#include "cuda/kernels/formulas.cuh"
#include "math/kernels.hpp"

namespace supple::cuda {

template <class T>
void blend(const math::Blend& arguments, const Run& run) {
  const math::Blend work = arguments;
  const int64_t outer = work.lines.outer;
  const int64_t extent = work.lines.extent;
  const int64_t inner = work.lines.inner;
  enter();
  for_each_index(outer * work.count * inner, [&](int64_t i) {
    const int64_t line = i / inner / work.count;
    const T* const input = run.resolve<const T>(work.input) + line * extent * inner + i % inner;
    int64_t entry = line / (outer / work.groups) * work.taps * work.count + i / inner % work.count;
    T sum = 0;
    for (int64_t tap = 0; tap < work.taps; ++tap, entry += work.count) {
      const int64_t index = run.resolve<const int64_t>(work.indices)[entry];
      if (0 <= index && index < extent)
        sum += run.resolve<const T>(work.weights)[entry] * input[index * inner];
    }
    run.resolve<T>(work.output)[i] = sum;
  });
}

}  // namespace supple::cuda
