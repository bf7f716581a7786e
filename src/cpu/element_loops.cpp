#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/element_loops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/loops-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {

Loop find_element_loop(math::Formula formula, DataType type) {
  switch (type) {
    case DataType::float64: return find_loop<ByElements, double>(formula);
    case DataType::int32: return find_loop<ByElements, std::int32_t>(formula);
    case DataType::int64: return find_loop<ByElements, std::int64_t>(formula);
    case DataType::uint64: return find_loop<ByElements, std::uint64_t>(formula);
    case DataType::boolean: return find_loop<ByElements, bool>(formula);
    default: return nullptr;
  }
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(find_element_loop);

Loop element_loop(math::Formula formula, DataType type) {
  return SUPPLE_DISPATCH(find_element_loop)(formula, type);
}

}  // namespace supple::cpu
#endif
