#pragma once

#include <hwy/targets.h>

#include <cstdint>

namespace supple::cpu {

/// Settles which instruction set Highway dispatches to: the processor's best, capped by the environment
/// variable `SUPPLE_SIMD` (amx, avx512, avx2, neon or baseline). Throws `DeviceError` for any other value.
void choose_simd_target();

bool simd_cap_allows_amx();

/// Copies fewer than 32 bytes, without a call.
HWY_INLINE void copy_few_bytes(void* target, const void* source, std::int64_t count) {
  const auto copy_both_ends = [&]<int size>() {
    __builtin_memcpy(target, source, size);
    __builtin_memcpy(static_cast<char*>(target) + count - size,
                     static_cast<const char*>(source) + count - size, size);
  };
  if (count >= 16) return copy_both_ends.operator()<16>();
  if (count >= 8) return copy_both_ends.operator()<8>();
  if (count >= 4) return copy_both_ends.operator()<4>();
  if (count >= 2) return copy_both_ends.operator()<2>();
  if (count == 1) copy_both_ends.operator()<1>();
}

}  // namespace supple::cpu

/// The address of a function named in `HWY_EXPORT`, for the chosen target. Kernels keep it from `prepare` or
/// `bind`, which spares each launch the dispatch.
#define SUPPLE_DISPATCH(function) (::supple::cpu::choose_simd_target(), &HWY_DYNAMIC_DISPATCH(function))
