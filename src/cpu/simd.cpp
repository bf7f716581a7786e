#include "cpu/simd.hpp"

#include <cstdlib>
#include <string_view>

#include "base/error.hpp"

namespace supple::cpu {
namespace {

std::string_view simd_cap() {
  const char* cap = std::getenv("SUPPLE_SIMD");
  return cap != nullptr ? cap : "";
}

std::int64_t targets_above(std::string_view cap) {
  if (cap.empty() || cap == "amx" || cap == "avx512" || cap == "neon") return 0;
  if (cap == "avx2") return HWY_AVX3;
  if (cap == "baseline") return HWY_TARGETS & ~HWY_STATIC_TARGET;
  fail<DeviceError>("SUPPLE_SIMD is {}, but must be amx, avx512, avx2, neon or baseline", quote(cap));
}

}  // namespace

void choose_simd_target() {
  static const std::int64_t disabled = [] {
    const std::int64_t targets = targets_above(simd_cap());
    if (targets != 0) hwy::GetChosenTarget().DeInit();
    return targets;
  }();
  hwy::ChosenTarget& chosen = hwy::GetChosenTarget();
  if (!chosen.IsInitialized()) chosen.Update(hwy::SupportedTargets() & ~disabled);
}

bool simd_cap_allows_amx() { return simd_cap().empty() || simd_cap() == "amx"; }

}  // namespace supple::cpu
