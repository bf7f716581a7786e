#pragma once

#include <algorithm>
#include <cstdint>

namespace supple::cpu {

using std::int64_t;

constexpr int64_t divide_up(int64_t count, int64_t step) { return (count + step - 1) / step; }
constexpr int64_t round_up(int64_t count, int64_t step) { return divide_up(count, step) * step; }

/// The indices from `begin` up to, but not including, `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  constexpr int64_t size() const { return end - begin; }
};

/// `total` indices, cut into `count` pieces of `step`, of which the last may be shorter.
struct Pieces {
  int64_t total = 0;
  int64_t step = 0;
  int64_t count = 1;

  /// Pieces of about one size, a multiple of `unit`. There is always at least one.
  static constexpr Pieces about(int64_t count, int64_t total, int64_t unit = 1) {
    if (count <= 1 || total <= unit) return {total, total, 1};
    const int64_t step = round_up(divide_up(total, count), unit);
    return {total, step, divide_up(total, step)};
  }

  /// The fewest such pieces that are no longer than `limit`, give or take the rounding to `unit`.
  static constexpr Pieces up_to(int64_t limit, int64_t total, int64_t unit = 1) {
    return about(total <= limit ? 1 : divide_up(total, limit), total, unit);
  }

  constexpr Range operator[](int64_t index) const {
    return {index * step, std::min(total, (index + 1) * step)};
  }
};

}  // namespace supple::cpu
