#include "cpu/limits.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "cpu/amx/instructions.hpp"
#include "cpu/caches.hpp"
#include "cpu/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/limits.cpp"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Stores a result where the compiler cannot prove it unused.
template <class V>
void keep(V value) {
  [[maybe_unused]] volatile float sink = hn::GetLane(hn::SumOfLanes(hn::ScalableTag<float>(), value));
}

/// Each of `sums` is a chain of dependent steps. Returns the operations done, if a step is a multiply-add.
template <class Step, class... V>
double run_chains(Step step, V... sums) {
  constexpr size_t steps = 4'000'000;
  const hn::ScalableTag<float> tag;
  volatile float opaque = 0.5f;
  const auto half = hn::Set(tag, opaque);
  for (size_t i = 0; i < steps; ++i) (step(sums, half), ...);
  (keep(sums), ...);
  return 2.0 * static_cast<double>(steps * sizeof...(sums) * hn::Lanes(tag));
}

template <class Step>
double run_enough_chains(Step step) {
  // They must cover the latency of every pipe: 2 pipes of 4 to 6 cycles on x86, which may have only 16
  // registers, and up to 4 pipes of 4 cycles on Arm.
  constexpr size_t chains = HWY_TARGET <= HWY_AVX3 ? 16 : HWY_ARCH_X86 ? 12 : 24;
  return [&]<size_t... chain>(std::index_sequence<chain...>) HWY_ATTR {
    return run_chains(step, hn::Set(hn::ScalableTag<float>(), 2.0f + chain)...);
  }
  (std::make_index_sequence<chains>());
}

#if HWY_TARGET <= HWY_AVX3
/// Returns the operations done, if a word holds one number.
template <DataType type>
double run_amx_chains() {
  constexpr size_t steps = 500'000;
  amx::load_shapes(amx::Shapes::of_height(amx::side));
  for (size_t i = 0; i < steps; ++i) {
    amx::add_products<type, amx::first_sums, amx::first_left, amx::first_right>();
    amx::add_products<type, amx::first_sums + 1, amx::first_left + 1, amx::first_right>();
    amx::add_products<type, amx::first_sums + 2, amx::first_left, amx::first_right + 1>();
    amx::add_products<type, amx::first_sums + 3, amx::first_left + 1, amx::first_right + 1>();
  }
  return 2.0 * static_cast<double>(steps * 4 * amx::side * amx::side * amx::side);
}
#endif

double multiply_add(DataType type) {
  if (type == DataType::float32)
    return run_enough_chains([](auto& sum, auto x) HWY_ATTR { sum = hn::MulAdd(sum, x, x); });
#if HWY_TARGET <= HWY_AVX3
  if (type == DataType::bfloat16 && __builtin_cpu_supports("avx512bf16")) {
    if (amx::is_usable()) return 2 * run_amx_chains<DataType::bfloat16>();
    return 2 * run_enough_chains([](auto& sum, auto x) HWY_ATTR {
             asm("vdpbf16ps %1, %1, %0" : "+v"(sum.raw) : "v"(x.raw));
           });
  }
  if (type == DataType::int8 && __builtin_cpu_supports("avx512vnni")) {
    if (amx::is_usable()) return 4 * run_amx_chains<DataType::int8>();
    return 4 * run_enough_chains([](auto& sum, auto x) HWY_ATTR {
             asm("vpdpbusd %1, %1, %0" : "+v"(sum.raw) : "v"(x.raw));
           });
  }
#endif
  return 0;
}

/// Reads the values once and returns the bytes read. Four streams keep more cache misses in flight than one.
double read_all(const float* values, size_t count) {
  const hn::ScalableTag<float> tag;
  const size_t lanes = hn::Lanes(tag);
  const size_t part = count / 4 / lanes * lanes;
  auto sum = hn::Zero(tag);
  for (const float* at = values; at < values + part; at += lanes) {
    const auto front = hn::Add(hn::LoadU(tag, at), hn::LoadU(tag, at + part));
    const auto back = hn::Add(hn::LoadU(tag, at + 2 * part), hn::LoadU(tag, at + 3 * part));
    sum = hn::Add(sum, hn::Add(front, back));
  }
  keep(sum);
  return static_cast<double>(4 * part * sizeof(float));
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(multiply_add);
HWY_EXPORT(read_all);

namespace {

/// The best rate of several trials, in each of which all threads do `work(thread)`, which returns an amount.
template <class Work>
double best_rate(size_t threads, size_t trials, Work work) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> amounts(threads);
  double best = 0;
  auto start = Clock::now();
  std::barrier finish(static_cast<std::ptrdiff_t>(threads), [&]() noexcept {
    const auto now = Clock::now();
    double total = 0;
    for (const double amount : amounts) total += amount;
    best = std::max(best, total / std::chrono::duration<double>(now - std::exchange(start, now)).count());
  });
  std::vector<std::jthread> team;
  for (size_t thread = 0; thread < threads; ++thread) {
    team.emplace_back([&, thread] {
      for (size_t trial = 0; trial < trials; ++trial) {
        amounts[thread] = work(thread);
        finish.arrive_and_wait();
      }
    });
  }
  team.clear();
  return best;
}

double operations_per_second(size_t threads, DataType type) {
  const size_t trials = type == DataType::float32 ? 20 : 10;
  return best_rate(threads, trials, [=](size_t) { return SUPPLE_DISPATCH(multiply_add)(type); });
}

double bytes_per_second(size_t threads) {
  constexpr size_t huge_page = 2 << 20;
  const size_t bytes = hwy::RoundUpTo(std::max<size_t>(512 << 20, 4 * last_cache_bytes()), huge_page);
  const std::unique_ptr<float, decltype(&std::free)> values(
      static_cast<float*>(std::aligned_alloc(huge_page, bytes)), &std::free);
  if (!values) throw std::bad_alloc();
  madvise(values.get(), bytes, MADV_HUGEPAGE);  // As for packed weights.
  std::fill_n(values.get(), bytes / sizeof(float), 1.0f);
  const size_t share = bytes / sizeof(float) / threads;
  return best_rate(threads, 8, [&](size_t thread) {
    return SUPPLE_DISPATCH(read_all)(values.get() + thread * share, share);
  });
}

}  // namespace

Limits measure_limits(int threads) {
  choose_simd_target();
  return {operations_per_second(threads, DataType::float32), bytes_per_second(threads), last_cache_bytes(),
          operations_per_second(threads, DataType::bfloat16), operations_per_second(threads, DataType::int8)};
}

}  // namespace supple::cpu
#endif
