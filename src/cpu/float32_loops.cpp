#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/float32_loops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/loops-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {

Loop find_float32_loop(math::Formula formula) { return find_loop<ByVectors, float>(formula); }

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(find_float32_loop);

Loop float32_loop(math::Formula formula) { return SUPPLE_DISPATCH(find_float32_loop)(formula); }

}  // namespace supple::cpu
#endif
