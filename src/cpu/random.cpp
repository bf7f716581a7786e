#include "math/random.hpp"

#include <string>

#include "base/error.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"
#include "cpu/simd.hpp"
#include "runtime/executor.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/random.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

template <class T>
HWY_FLATTEN void fill(std::uint64_t key, std::uint64_t launch, int64_t begin, int64_t end, T* output) {
  constexpr int per_block = sizeof(math::RandomBlock) / sizeof(T);
  constexpr int batch = 16;  // A loop of fixed length is one that the compiler vectorises.
  int64_t block = begin / per_block;
  for (; (block + batch) * per_block <= end; block += batch) {
    T* numbers = output + block * per_block;
    for (int i = 0; i < batch; ++i) {
      const math::RandomBlock bits = math::philox(key, block + i, launch);
#pragma GCC unroll 4
      for (int j = 0; j < per_block; ++j) numbers[i * per_block + j] = math::uniform<T>(bits, j);
    }
  }
  for (int64_t i = block * per_block; i < end; ++block) {
    const math::RandomBlock bits = math::philox(key, block, launch);
    for (int j = 0; j < per_block && i < end; ++j) output[i++] = math::uniform<T>(bits, j);
  }
}

}  // namespace

/// Stores the draw's numbers from `begin`, which starts a block, up to `end`.
void fill_uniform(const math::Draw& draw, DataType type, int64_t begin, int64_t end, void* output) {
  if (type == DataType::float32)
    return fill(draw.key(), draw.launch, begin, end, static_cast<float*>(output));
  fill(draw.key(), draw.launch, begin, end, static_cast<double*>(output));
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(fill_uniform);

namespace {

struct Random {
  using Parameters = math::Random;

  struct Args {
    Parameters work;
    void (*fill)(const math::Draw& draw, DataType type, int64_t begin, int64_t end, void* output);
  };

  static Args bind(const Parameters& work, runtime::Binder& /*binder*/) {
    return {work, SUPPLE_DISPATCH(fill_uniform)};
  }

  static void launch(const Args& args, Stream& stream) {
    constexpr int64_t share = 256;
    const Parameters& work = args.work;
    math::Draw draw = stream.executor().next_draw();
    if (work.has_seed) draw.seed = work.seed;
    parallel_for(stream.pool(), divide_up(work.count, share), 0.8 * static_cast<double>(work.count),
                 [&](int64_t begin, int64_t end) {
                   args.fill(draw, work.type, begin * share, std::min(end * share, work.count),
                             stream.resolve<void>(work.output));
                 });
  }

  static std::string describe(const Args& args) {
    return fmt::format("type={} count={}", args.work.type, args.work.count);
  }
};

}  // namespace

void add_random_kernel(runtime::KernelRegistry& registry, Device& device) { registry.add<Random>(device); }

}  // namespace supple::cpu
#endif
