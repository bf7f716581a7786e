#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "fault.hpp"

namespace emulator {

/// Finds shared memory that one warp writes and another reads with no barrier between, in either order.
class RaceCheck {
 public:
  explicit RaceCheck(size_t bytes) : writers_(bytes), readers_(bytes) {}

  /// Forgets all accesses so far.
  void barrier() {
    if (++phase_ < 1 << (16 - warp_bits)) return;
    phase_ = 1;
    std::ranges::fill(writers_, 0);
    std::ranges::fill(readers_, 0);
  }

  template <int bytes>
  void read(uint32_t offset, int warp) {
    const Mark own = mark(warp);
    if (marked_by_another<bytes>(&writers_[offset], own)) report("reads", "wrote");
    Mark* readers = &readers_[offset];
    for (int i = 0; i < bytes; ++i) readers[i] = is_another(readers[i], own) ? mark(several) : own;
  }

  template <int bytes>
  void write(uint32_t offset, int warp) {
    const Mark own = mark(warp);
    if (marked_by_another<bytes>(&readers_[offset], own)) report("overwrites", "read");
    std::fill_n(&writers_[offset], bytes, own);
  }

 private:
  using Mark = uint16_t;  // The phase, then the warp.
  static constexpr int warp_bits = 6;
  static constexpr int several = 32;

  Mark mark(int warp) const { return phase_ << warp_bits | warp; }
  static bool is_another(Mark found, Mark own) { return Mark((found ^ own) - 1) < (1 << warp_bits) - 1; }

  template <int bytes>
  static bool marked_by_another(const Mark* marks, Mark own) {
    Mark found = 0;
    for (int i = 0; i < bytes; ++i) found |= Mark{is_another(marks[i], own)};
    return found != 0;
  }

  [[noreturn]] static void report(const char* mine, const char* theirs) {
    fail(CUDA_ERROR_LAUNCH_FAILED, "a race: %s shared memory that another warp %s since the last barrier",
         mine, theirs);
  }

  std::vector<Mark> writers_;
  std::vector<Mark> readers_;
  int phase_ = 1;
};

}  // namespace emulator
