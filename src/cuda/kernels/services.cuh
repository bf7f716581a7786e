#pragma once

#include "cuda/kernels/basics.cuh"
#include "cuda/kernels/elements.hpp"

namespace supple::cuda {

inline void prefetch(const PrefetchArguments& arguments, const Run& run) {
  const char* const source = run.resolve<const char>(arguments.source);
  enter();
  for_each_index(divide_up(arguments.bytes, line_bytes),
                 [&](int64_t line) { prefetch_line(source + line * line_bytes); });
}

template <class T>
void draw(const math::Random& arguments, const Run& run) {
  constexpr int count = sizeof(math::RandomBlock) / sizeof(T);
  const math::Random work = arguments;
  T* const output = run.resolve<T>(work.output);
  enter();
  math::Draw draw = run.control->draw;
  if (work.has_seed) draw.seed = work.seed;
  const std::uint64_t key = draw.key();
  for_each_index(divide_up(work.count, count), [&](int64_t block) {
    const math::RandomBlock bits = math::philox(key, block, draw.launch);
    Pack<T, count> numbers;
#pragma unroll
    for (int i = 0; i < count; ++i) numbers[i] = math::uniform<T>(bits, i);
    store(numbers, output + block * count, 1, least<int64_t>(work.count - block * count, count));
  });
}

/// On the device, so that a graph or a loop draws anew each time.
inline void count_draw(Untyped /*arguments*/, const Run& run) {
  enter();
  ++run.control->draw.launch;
}

}  // namespace supple::cuda
