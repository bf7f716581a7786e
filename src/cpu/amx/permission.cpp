#include "cpu/amx/amx.hpp"
#include "cpu/simd.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace supple::cpu::amx {
namespace {

bool request() {
#if defined(__x86_64__)
  constexpr unsigned bfloat16 = 1 << 22, tiles = 1 << 24, bytes = 1 << 25;
  constexpr unsigned needed = bfloat16 | tiles | bytes;
  unsigned unused = 0, features = 0;
  if (!__get_cpuid_count(7, 0, &unused, &unused, &unused, &features) || (features & needed) != needed)
    return false;
  // ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which headers before Linux 5.16 lack.
  constexpr long request_permission = 0x1023, tile_data = 18;
  return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#else
  return false;
#endif
}

}  // namespace

bool is_usable() {
  static const bool granted = simd_cap_allows_amx() && request();
  return granted;
}

}  // namespace supple::cpu::amx
