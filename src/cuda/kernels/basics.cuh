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

/// Starts loading a kernel's arguments and `more` bytes after them, all at once. It would otherwise wait for
/// one after another.
void fetch_arguments(const auto& head, int more) {
  constexpr int sector_bytes = 32;
  if (threadIdx.x * sector_bytes < sizeof head + more)
    asm volatile(
        "prefetch.global.L1 [%0];" ::"l"(reinterpret_cast<const char*>(&head) + threadIdx.x * sector_bytes));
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

/// NaN wins.
inline float larger(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

inline float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Spelt out, since the compiler would add a second, 32-bit division to each use.
inline int64_t long_quotient(int64_t number, int64_t size) {
  asm("div.u64 %0, %0, %1;" : "+l"(number) : "l"(size));
  return number;
}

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

/// See `math::only_alarms`.
inline void raise_alarm(const Run& run) {
  volatile Control& control = *run.control;
  if (control.has_alarm != 0) return;
  control.has_alarm = 1;
  static_cast<volatile Signals*>(control.signals)->has_alarm = 1;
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

/// A pack that may still be on its way. Narrow elements stay in their words until they are used, since
/// taking those apart would wait for them, and hold up the next load.
template <class T, int count>
struct Fetched {
  static constexpr auto some_word() {
    if constexpr (sizeof(T) < 4 && count * sizeof(T) % 4 == 0) {
      return 0U;
    } else {
      return T{};
    }
  }
  Pack<decltype(some_word()), count * sizeof(T) / sizeof(some_word())> words;

  Pack<T, count> pack() const { return __builtin_bit_cast(Pack<T, count>, words); }
  T operator[](int index) const { return pack()[index]; }
};

/// For neighbours that are aligned as a pack.
template <int count, class T>
Fetched<T, count> fetch_aligned(const T* first) {
  return *reinterpret_cast<const Fetched<T, count>*>(first);
}

/// Past the first `valid` elements it repeats the first, so that work on those finds no fault of its own.
template <int count, class T>
Fetched<T, count> fetch(const T* first, int64_t stride = 1, int valid = count) {
  if (moves_at_once<count>(first, stride, valid)) return fetch_aligned<count>(first);
  Pack<T, count> pack;
  pack[0] = *first;
#pragma unroll
  for (int i = 1; i < count; ++i) pack[i] = stride != 0 && i < valid ? first[i * stride] : pack[0];
  return __builtin_bit_cast(Fetched<T, count>, pack);
}

template <int count, class T>
Pack<T, count> load(const T* first, int64_t stride = 1, int valid = count) {
  return fetch<count>(first, stride, valid).pack();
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
