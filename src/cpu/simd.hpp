#pragma once

#include <hwy/targets.h>

namespace supple::cpu {

/// Settles which instruction set Highway dispatches to: the processor's best, capped by the environment
/// variable `SUPPLE_SIMD` (avx512, avx2, neon or baseline). Throws `DeviceError` for any other value.
void choose_simd_target();

}  // namespace supple::cpu

/// The address of a function named in `HWY_EXPORT`, for the chosen target. Kernels keep it from `prepare` or
/// `bind`, which spares each launch the dispatch.
#define SUPPLE_DISPATCH(function) (::supple::cpu::choose_simd_target(), &HWY_DYNAMIC_DISPATCH(function))
