#include "cpu/simd.hpp"

#include <cstdlib>
#include <string_view>

#include "base/error.hpp"

namespace supple::cpu {
namespace {

std::int64_t targets_above(std::string_view cap) {
  if (cap.empty() || cap == "avx512" || cap == "neon") return 0;
  if (cap == "avx2") return HWY_AVX3;
  if (cap == "baseline") return HWY_TARGETS & ~HWY_STATIC_TARGET;
  fail<DeviceError>("SUPPLE_SIMD is {}, but must be avx512, avx2, neon or baseline", quote(cap));
}

}  // namespace

void choose_simd_target() {
  static const std::int64_t disabled = [] {
    const char* cap = std::getenv("SUPPLE_SIMD");
    const std::int64_t targets = targets_above(cap != nullptr ? cap : "");
    if (targets != 0) hwy::GetChosenTarget().DeInit();
    return targets;
  }();
  hwy::ChosenTarget& chosen = hwy::GetChosenTarget();
  if (!chosen.IsInitialized()) chosen.Update(hwy::SupportedTargets() & ~disabled);
}

}  // namespace supple::cpu
