#pragma once

#include <cstdint>

#include "math/elements.hpp"
#include "math/formulas.hpp"

namespace supple::math {

/// `max` and `min` give NaN if any element is one, and the type's lowest or highest value (an infinity for
/// floats) for no elements. The `arg` reducers give a position, counting a NaN as the extreme.
enum class Reducer : std::uint8_t { sum, product, max, min, arg_max, arg_min, arg_max_last, arg_min_last };

/// Whether a reducer gives the combined value, or where in the line that value is.
enum class Finish : std::uint8_t { value, first_position, last_position };

struct ReducerInfo {
  const char* name;
  Formula combine;
  Finish finish;
};

inline constexpr ReducerInfo reducers[] = {
    {"sum", Formula::Add, Finish::value},
    {"product", Formula::Mul, Finish::value},
    {"max", Formula::Max, Finish::value},
    {"min", Formula::Min, Finish::value},
    {"arg_max", Formula::Max, Finish::first_position},
    {"arg_min", Formula::Min, Finish::first_position},
    {"arg_max_last", Formula::Max, Finish::last_position},
    {"arg_min_last", Formula::Min, Finish::last_position},
};

constexpr const ReducerInfo& info_of(Reducer reducer) { return reducers[static_cast<int>(reducer)]; }

/// The value that `combine` leaves every other unchanged by.
template <class T>
constexpr T identity_of(Formula combine) {
  if (combine == Formula::Max) return lowest<T>;
  if (combine == Formula::Min) return highest<T>;
  return combine == Formula::Mul ? 1 : 0;
}

}  // namespace supple::math
