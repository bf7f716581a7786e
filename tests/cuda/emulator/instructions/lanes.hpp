#pragma once

// Turns a function of one thread's values into an instruction for a whole warp.

#include <bit>
#include <type_traits>
#include <utility>

#include "machine/warp.hpp"
#include "ptx/decoder.hpp"

namespace emulator {

template <class T>
T get(const Row* rows, int lane) {
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(uint64_t{rows[1][lane]} << 32 | rows[0][lane]);
  } else if constexpr (sizeof(T) == 4) {
    return std::bit_cast<T>(rows[0][lane]);
  } else {
    return static_cast<T>(rows[0][lane]);
  }
}

/// What a register holds of a result. Float arithmetic on a GPU gives one NaN only.
template <class T>
auto register_bits(T x) {
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<uint64_t>(x);
  } else if constexpr (std::is_same_v<T, float>) {
    return x == x ? std::bit_cast<uint32_t>(x) : 0x7fffffffU;  // NOLINT(misc-redundant-expression)
  } else {
    return static_cast<uint32_t>(x);  // NOLINT(bugprone-signed-char-misuse)
  }
}

/// Sets the active lanes of a register to `f(lane)`. All lanes are computed, so that the loops vectorize.
template <class T, class F>
void write(Warp& warp, Slot slot, F f) {
  constexpr int row_count = sizeof(T) == 8 ? 2 : 1;
  Row results[row_count];
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto bits = register_bits<T>(f(lane));
    results[0][lane] = static_cast<uint32_t>(bits);
    if constexpr (row_count == 2) results[1][lane] = bits >> 32;
  }
  const Row selection = warp.selection();
  for (int row = 0; row < row_count; ++row) {
    Row& target = warp[slot + row];
    for (int lane = 0; lane < warp_size; ++lane) {
      target[lane] = (results[row][lane] & selection[lane]) | (target[lane] & ~selection[lane]);
    }
  }
}

template <class F, class Call = decltype(&F::operator())>
struct Lanewise;

template <class F, class R, class... Arguments>
struct Lanewise<F, R (F::*)(Arguments...) const> {
  static constexpr Type result = sizeof(R) == 8 ? b64 : b32;

  static void run(const Instruction& i, Warp& warp) {
    apply(i, warp, std::index_sequence_for<Arguments...>{});
  }

  template <size_t... k>
  [[gnu::flatten]] static void apply(const Instruction& i, Warp& warp, std::index_sequence<k...>) {
    const Row* const rows[] = {&warp[i.slots[k + 1]]...};
    write<R>(warp, i.slots[0], [&](int lane) { return F{}(get<Arguments>(rows[k], lane)...); });
  }
};

/// Emits `values[0] = f(values[1], ...)`. `f` must be defined for any bits, since idle lanes hold anything.
template <class F>
void map(Decoder& d, F, std::initializer_list<Value> values) {
  if (Lanewise<F>::result == b64 && !values.begin()->wide)
    unsupported("a narrow register as a 64-bit result");
  d.emit(Lanewise<F>::run, values);
}

/// The same, into a new register.
template <class F>
Value computed(Decoder& d, F, std::initializer_list<Value> sources) {
  std::vector<Value> values{d.temporary(Lanewise<F>::result)};
  values.insert(values.end(), sources);
  d.emit(Lanewise<F>::run, values);
  return values[0];
}

/// Calls `f` with a value of the C++ type of an integer of 16 bits or more.
template <class F>
void with_integer(Type type, F f) {
  if (type.width == 16) return type.is_signed() ? f(int16_t{}) : f(uint16_t{});
  if (type.width == 32) return type.is_signed() ? f(int32_t{}) : f(uint32_t{});
  if (type.width == 64) return type.is_signed() ? f(int64_t{}) : f(uint64_t{});
  unsupported();
}

/// For operations whose low bits depend on neither the sign nor the high bits.
template <class F>
void with_bits(Type type, F f) {
  return type.total_width() == 64 ? f(uint64_t{}) : f(uint32_t{});
}

}  // namespace emulator
