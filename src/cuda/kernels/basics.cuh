#pragma once

// What every kernel builds on. NVRTC takes all functions here as device code.

#include "cuda/kernels/run.hpp"
#include "math/elements.hpp"

namespace supple::cuda {

using math::is_same;

/// A kernel's arguments, as whatever type its function takes.
struct Untyped {
  const void* arguments;

  template <class T>
  operator const T&() const {
    return *static_cast<const T*>(arguments);
  }
};

/// What the host appended after `head`.
template <class Tail>
const Tail& after(const auto& head) {
  return *reinterpret_cast<const Tail*>(&head + 1);
}

/// Lets the next kernel start, and waits until the one before has ended. Every thread of every kernel calls
/// it, and before that reads only arguments, weights and the table of bases, and writes nothing.
inline void enter() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Calls `work` with this thread's share of the indices below `count`.
void for_each_index(int64_t count, const auto& work) {
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
#pragma unroll 1
  for (int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; index < count; index += threads)
    work(index);
}

template <class T>
constexpr T least(T a, T b) {
  return b < a ? b : a;
}

inline __noinline__ int64_t long_quotient(int64_t number, int64_t size) { return number / size; }

/// For a `number` that is not negative.
inline int64_t operator/(int64_t number, const Divisor& divisor) {
  if (divisor.reciprocal != 0 && number >> 32 == 0)
    return __umul64hi(divisor.reciprocal, static_cast<unsigned>(number));
  return divisor.size == 1 ? number : long_quotient(number, divisor.size);
}

/// Tells the host, unless another thread has. The run then fails when it is next waited for.
inline __noinline__ void fail(Control* control, std::uint64_t token, Failure failure, int64_t index,
                              int64_t extent) {
  if (*static_cast<volatile std::uint32_t*>(&control->has_failed) != 0 ||
      atomicExch(&control->has_failed, 1) != 0)
    return;
  Signals& signals = *control->signals;
  signals.failure = failure;
  signals.token = token;
  signals.index = index;
  signals.extent = extent;
}

inline void fail(const Run& run, Failure failure, int64_t index = 0, int64_t extent = 0) {
  fail(run.control, run.token, failure, index, extent);
}

/// `math::convert`, by the GPU's own instructions where it has them.
template <class To, class From>
To convert(From x) {
  To result;
  if constexpr (is_same<To, From>) {
    result = x;
  } else if constexpr (is_same<From, float> && is_same<To, Float16>) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(x));
  } else if constexpr (is_same<From, float> && is_same<To, BFloat16>) {
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(x));
  } else if constexpr (is_same<From, Float16> && is_same<To, float>) {
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
  } else {
    result = math::convert<To>(x);
  }
  return result;
}

/// Neighbouring elements, which move in one instruction if they are aligned so.
template <class T, int count>
struct alignas(least<int>(16, count * sizeof(T))) Pack {
  T values[count];

  T& operator[](int index) { return values[index]; }
  const T& operator[](int index) const { return values[index]; }
};

template <int count, class T>
bool moves_at_once(const T* first, int64_t stride, int valid) {
  return count > 1 && stride == 1 && valid == count &&
         reinterpret_cast<std::uint64_t>(first) % alignof(Pack<T, count>) == 0;
}

/// Past the first `valid` elements it repeats the first, so that work on those finds no fault of its own.
template <int count, class T>
Pack<T, count> load(const T* first, int64_t stride = 1, int valid = count) {
  if (moves_at_once<count>(first, stride, valid)) return *reinterpret_cast<const Pack<T, count>*>(first);
  Pack<T, count> pack;
  pack[0] = *first;
#pragma unroll
  for (int i = 1; i < count; ++i) pack[i] = stride != 0 && i < valid ? first[i * stride] : pack[0];
  return pack;
}

template <class T, int count>
void store(const Pack<T, count>& pack, T* first, int64_t stride = 1, int valid = count) {
  if (moves_at_once<count>(first, stride, valid)) {
    *reinterpret_cast<Pack<T, count>*>(first) = pack;
    return;
  }
#pragma unroll
  for (int i = 0; i < count; ++i) {
    if (i < valid) first[i * stride] = pack[i];
  }
}

template <class To, class From, int count>
Pack<To, count> convert(const Pack<From, count>& pack) {
  Pack<To, count> result;
#pragma unroll
  for (int i = 0; i < count; ++i) result[i] = convert<To>(pack[i]);
  return result;
}

/// Starts loading the cache line into L2.
inline void prefetch_line(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }
inline constexpr int line_bytes = 128;

}  // namespace supple::cuda
