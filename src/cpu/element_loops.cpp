#include <functional>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/element_loops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/loops-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {

namespace {

template <class T, class Operation>
struct Wrapping {
  T operator()(T a, T b) const { return static_cast<T>(Operation()(std::uint32_t{a}, std::uint32_t{b})); }
};

template <class T>
Loop wrapping_loop_of(math::Formula formula) {
  const auto loop = []<class Operation>(Operation) -> Loop {
    return RowLoop<ByElements<Wrapping<T, Operation>>, T, T, T>::run;
  };
  switch (formula) {
    case math::Formula::Add: return loop(std::plus());
    case math::Formula::Sub: return loop(std::minus());
    case math::Formula::Mul: return loop(std::multiplies());
    case math::Formula::And: return loop(std::bit_and());
    case math::Formula::Or: return loop(std::bit_or());
    case math::Formula::Xor: return loop(std::bit_xor());
    default: return nullptr;
  }
}

}  // namespace

Loop find_wrapping_loop(math::Formula formula, int width) {
  return width == 1 ? wrapping_loop_of<std::uint8_t>(formula) : wrapping_loop_of<std::uint16_t>(formula);
}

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
HWY_EXPORT(find_wrapping_loop);

Loop wrapping_loop(math::Formula formula, int width) {
  return SUPPLE_DISPATCH(find_wrapping_loop)(formula, width);
}

Loop element_loop(math::Formula formula, DataType type) {
  return SUPPLE_DISPATCH(find_element_loop)(formula, type);
}

}  // namespace supple::cpu
#endif
