#pragma once

#include <algorithm>
#include <span>
#include <string>

#include "base/memory.hpp"
#include "cpu/block_copy.hpp"
#include "cpu/parallel.hpp"
#include "runtime/kernel.hpp"

namespace supple::cpu {

/// Visits each position of some strided operands once, in blocks of rows and columns. The columns run along
/// the last axis, and the rows along whichever other axis makes the best blocks.
class Walk {
 public:
  /// A Gather's output and data, and an index for each axis.
  static constexpr int max_operands = 2 + max_rank;

  struct Options {
    bool tall = false;          ///< For work whose rows share something.
    bool in_any_order = false;  ///< Otherwise the blocks along the columns follow one another.
  };

  /// Each operand is its strides along `sizes`, or null if it is dense. No size is 0.
  Walk(math::Array<int64_t> sizes, std::span<const int64_t* const> operands, runtime::Binder& binder,
       Options options);

  int64_t elements() const { return elements_; }
  BlockStrides strides(int operand) const { return strides_[operand]; }

  /// Calls `visit(offsets, rows, columns)` for each block, where `offsets` has the place of the block's first
  /// element in each operand. `nanoseconds` is as for `parallel_for`.
  template <class Visit>
  void run(ThreadPool& pool, double nanoseconds, const Visit& visit) const {
    static constexpr int64_t origin[max_operands] = {};
    if (blocks_ == 1) return visit(origin, rows_.size, columns_.size);
    parallel_for(pool, blocks_, nanoseconds, [&](int64_t begin, int64_t end) {
      Position position;
      seek(position, begin);
      for (int64_t block = begin; block < end; ++block, advance(position)) {
        visit(position.offsets, rows_.length_at(position), columns_.length_at(position));
      }
    });
  }

  std::string describe() const;

 private:
  struct Position {
    int64_t indices[max_rank];
    int64_t offsets[max_operands];
  };

  /// An axis that is cut into the sides of blocks.
  struct Side {
    int axis;
    int64_t size;
    int64_t length;

    int64_t length_at(const Position& position) const {
      return std::min(length, size - position.indices[axis] * length);
    }
  };

  void seek(Position& position, int64_t block) const;
  void advance(Position& position) const;

  int rank_;
  int operands_;
  int fastest_axis_ = 0;  // The others follow it outwards, and then the columns, unless they are first.
  int64_t elements_ = 1;
  int64_t blocks_ = 1;
  Side rows_;
  Side columns_;
  const BlockStrides* strides_;
  const int64_t* counts_ = nullptr;  // The blocks along each axis.
  const int64_t* steps_ = nullptr;   // From one block to the next: for each axis, for each operand.
};

}  // namespace supple::cpu
