#pragma once

// One function for each instruction. As intrinsics they would need a target of their own, and GCC's take no
// template's argument as a register. The tests put a model of the processor in this header's place.

#include <supple/data_type.hpp>

#include "cpu/amx/shapes.hpp"

namespace supple::cpu::amx {

/// Also clears the registers.
inline void load_shapes(const Shapes& shapes) { asm volatile("ldtilecfg %0" : : "m"(shapes)); }

inline void store_shapes(Shapes& shapes) { asm volatile("sttilecfg %0" : "=m"(shapes)); }

template <int target>
[[gnu::always_inline]] inline void clear() {
  asm volatile("tilezero %%tmm%c0" : : "i"(target));
}

/// Strides are in bytes.
template <int target>
[[gnu::always_inline]] inline void load(const void* rows, std::int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(rows), "r"(stride), "i"(target) : "memory");
}

/// For rows that should be the first to leave the first-level cache.
template <int target>
[[gnu::always_inline]] inline void load_in_passing(const void* rows, std::int64_t stride) {
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(rows), "r"(stride), "i"(target) : "memory");
}

template <int source>
[[gnu::always_inline]] inline void store(void* rows, std::int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(rows), "r"(stride), "i"(source) : "memory");
}

/// `sums += left * right`: in float32 from bfloat16, or in int32 from uint8 on the left and int8 on the
/// right.
template <DataType type, int sums, int left, int right>
[[gnu::always_inline]] inline void add_products() {
  static_assert(type == DataType::bfloat16 || type == DataType::int8);
  if constexpr (type == DataType::bfloat16)
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(left), "i"(right));
  if constexpr (type == DataType::int8)
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(left), "i"(right));
}

}  // namespace supple::cpu::amx
