#pragma once

#include <cstdint>

namespace supple::math {

/// `max` and `min` give NaN if any element is one, and the type's lowest or highest value (an infinity for
/// floats) for no elements. The `arg` reducers give a position, counting a NaN as the extreme.
enum class Reducer : std::uint8_t { sum, product, max, min, arg_max, arg_min, arg_max_last, arg_min_last };

}  // namespace supple::math
