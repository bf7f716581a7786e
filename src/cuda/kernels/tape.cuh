#pragma once

// What the source of a tape leans on. See `TapeCode` for what that source offers.

#include "cuda/kernels/formulas.cuh"
#include "math/findings.hpp"

namespace supple::cuda {

/// The `math::NonFinite` kind of a value, or 0.
template <class T>
std::uint32_t kind_of(T x) {
  if constexpr (is_same<T, Float16> || is_same<T, BFloat16>) {
    return kind_of(convert<float>(x));
  } else if constexpr (is_same<T, float> || is_same<T, double>) {
    if (abs(x) < math::highest<T>) return 0;
    return is_nan(x) ? math::nan : x > 0 ? math::plus_infinity : math::minus_infinity;
  } else {
    return 0;
  }
}

template <class T>
bool is_zero(T x) {
  if constexpr (is_same<T, Float16> || is_same<T, BFloat16>) {
    return (x.bits & 0x7FFF) == 0;
  } else if constexpr (is_same<T, float> || is_same<T, double>) {
    return x == 0;
  } else {
    return false;
  }
}

/// When a tensor is all NaN, every thread comes here with the same finding, and none may queue for the lock.
inline __noinline__ void report(math::FloatStatus* status, math::Finding finding) {
  while (!math::is_noted(*static_cast<volatile math::FloatStatus*>(status), finding)) {
    if (atomicExch(&status->findings.lock, 1) != 0) continue;
    __threadfence();
    math::note(*static_cast<volatile math::FloatStatus*>(status), finding);
    __threadfence();
    atomicExch(&status->findings.lock, 0);
  }
}

/// Sees the results that the float status watches, only to tell whether any needs a closer look.
class Screen {
 public:
  /// Where any kind will do, that takes one instruction.
  template <std::uint32_t watch = math::non_finite, int step = 0, bool is_sum = false, class T>
  void see(T result, auto... operands) {
    if constexpr (watch == math::non_finite && is_same<T, float>) {
      nothing_ = fmaf(result, 0, nothing_);
    } else if constexpr (watch == math::non_finite && is_same<T, Float16> && sizeof...(operands) == 1 &&
                         (is_same<decltype(operands), float> && ...)) {
      before_halving_ = larger(before_halving_, fabsf(operands...));
    } else if constexpr (watch == (math::plus_infinity | math::nan) && is_same<T, float>) {
      largest_ = larger(largest_, result);
    } else {
      has_other_ |= (kind_of(result) & watch) != 0;
    }
  }

  /// For the results of a kernel that has no tape.
  template <class To, int count>
  Pack<To, count> narrow(const Pack<float, count>& values) {
    const Pack<To, count> results = convert<To>(values);
#pragma unroll
    for (int i = 0; i < count; ++i) see(results[i], values[i]);
    return results;
  }

  bool is_suspect() const {
    constexpr float overflows_float16 = 65520;
    return has_other_ | is_nan(nothing_) | !(largest_ < math::highest<float>) |
           !(before_halving_ < overflows_float16);
  }

  void report(const Run& run) const {
    if (is_suspect()) raise_alarm(run);
  }

 private:
  float nothing_ = 0;
  float largest_ = 0;
  float before_halving_ = 0;
  bool has_other_ = false;
};

/// Takes the closer look.
struct Examiner {
  math::FloatStatus* status;
  const math::Origin* origins;

  template <std::uint32_t watch, int step, bool is_sum>
  void see(auto result, auto... operands) {
    const std::uint32_t kind = kind_of(result) & watch;
    if (kind == 0) return;
    report(status, is_sum ? math::Finding::of_sums(kind)
                          : math::Finding::of_step(step, origins[step], kind, (kind_of(operands) | ... | 0),
                                                   (is_zero(operands) || ...)));
  }
};

template <class Tape>
__noinline__ void examine(Run run, const math::Origin* origins, auto... inputs) {
  Examiner examiner{run.status, origins};
  Tape::compute(run, examiner, inputs...);
}

/// A tape's values for packs of its inputs.
template <class Tape, int count>
Pack<typename Tape::Result, count> compute_packs(const Run& run, const math::Origin* origins,
                                                 const auto&... inputs) {
  Pack<typename Tape::Result, count> results;
  Screen screen;
#pragma unroll
  for (int i = 0; i < count; ++i) results[i] = Tape::compute(run, screen, inputs[i]...);
  if constexpr (!Tape::blames) {
    screen.report(run);
  } else {
    if (screen.is_suspect()) {
#pragma unroll
      for (int i = 0; i < count; ++i) examine<Tape>(run, origins, inputs[i]...);
    }
  }
  return results;
}

}  // namespace supple::cuda
