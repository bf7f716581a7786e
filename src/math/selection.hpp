#pragma once

// The kernels that find positions, and the one that stores at them. See math/kernels.hpp for what all share.

#include "math/kernels.hpp"

namespace supple::math {

/// Stores the positions of a dense boolean tensor's true elements, in order, as int64 `[axes, count]`.
/// If it has fewer than `count`, the rest are 0.
struct Locate {
  static constexpr const char* name = "locate";
  Array<int64_t> sizes;  ///< At least one.
  int64_t count = 0;
  Address input;
  Address output;
};

/// Stores the int64 positions of each row's `count` largest or smallest elements, in the types of `Reduce`.
/// NaN is larger than any number, and of equal elements the earlier wins.
struct Top {
  static constexpr const char* name = "top";
  DataType type{};
  bool largest = false;
  bool sorted = false;  ///< Whether the winner must come first, and so on.
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t count = 0;
  Address input;
  Address output;
};

/// For each of `[rows, count]` fractions, stores the int64 position of the first of its row's running
/// `totals` that exceeds that fraction of the last; any position in a row of NaN. Both inputs are float64.
struct Search {
  static constexpr const char* name = "search";
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t count = 0;
  Address totals;
  Address fractions;
  Address output;
};

/// A `Gather` the other way round: stores each element of `route.output` where it would have come from.
/// Those that meet along one axis arrive in its order.
struct Scatter {
  static constexpr const char* name = "scatter";
  Gather route;
  bool combines = false;  ///< Whether `reducer` combines it with what is there, in a type of `Reduce`.
  Reducer reducer{};
  DataType type{};
};

}  // namespace supple::math
