#pragma once

// What formulas and reducers know of an element's C++ type, and how one type becomes another.

#include <cstdint>

#include <supple/half.hpp>

namespace supple::math {

template <class T, class U>
inline constexpr bool is_same = false;
template <class T>
inline constexpr bool is_same<T, T> = true;

template <class T>
inline constexpr bool is_narrow_element = false;
template <DataType type>
inline constexpr bool is_narrow_element<Narrow<type>> = true;

/// What a narrow type is converted to and from.
constexpr DataType wide_form(DataType narrow) {
  return is_narrow_float(narrow) ? DataType::float32 : DataType::int32;
}

/// The integer types of `Domain::integers`.
template <class T>
concept Integer = is_same<T, std::int32_t> || is_same<T, std::int64_t> || is_same<T, std::uint64_t>;

template <class T>
concept SignedInteger = Integer<T> && !is_same<T, std::uint64_t>;

/// The greatest value, which for floats is infinity.
template <class T>
inline constexpr T highest = __builtin_bit_cast(float, 0x7F800000);
template <Integer T>
inline constexpr T highest<T> = ~std::uint64_t{0} >> (64 - 8 * sizeof(T) + (SignedInteger<T> ? 1 : 0));

template <class T>
inline constexpr T lowest = -highest<T>;
template <Integer T>
inline constexpr T lowest<T> = ~highest<T>;

/// `Formula::Cast` between two compute types, or between a type and its compute type. Integers wrap. Floats
/// truncate to integers and saturate, with 0 for NaN. A narrow type goes through float or int32.
template <class To, class From>
constexpr To convert(From x) {
  if constexpr (is_same<From, To> && is_narrow_element<To>) {
    return x;
  } else if constexpr (is_narrow_element<From>) {
    return convert<To>(widen(x));
  } else if constexpr (is_narrow_element<To>) {
    if constexpr (is_narrow_integer(data_type_of<To>)) {
      return to_narrow<data_type_of<To>>(convert<std::int32_t>(x));
    } else if constexpr (is_same<From, double>) {
      return to_narrow<data_type_of<To>>(round_to_odd(x));
    } else {
      return to_narrow<data_type_of<To>>(convert<float>(x));
    }
  } else if constexpr (is_same<From, Float16> || is_same<From, BFloat16>) {
    return widen(x);
  } else if constexpr (is_same<From, double> && (is_same<To, Float16> || is_same<To, BFloat16>)) {
    return convert<To>(round_to_odd(x));
  } else if constexpr (is_same<To, Float16>) {
    return to_float16(x);
  } else if constexpr (is_same<To, BFloat16>) {
    return to_bfloat16(x);
  } else if constexpr (Integer<To> && (is_same<From, float> || is_same<From, double>)) {
    const bool above = x >= static_cast<From>(highest<To>);
    const bool below = x <= static_cast<From>(lowest<To>);
    const auto inside =
        static_cast<To>(above || below || x != x ? 0 : x);  // NOLINT(misc-redundant-expression): NaN
    return above ? highest<To> : below ? lowest<To> : inside;
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace supple::math
