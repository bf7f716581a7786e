#include "cpu/walk.hpp"

#include <cstdlib>

#include "base/error.hpp"

namespace supple::cpu {
namespace {

/// Enough that moving to the next block costs little, and few enough to share small work evenly.
constexpr int64_t block_elements = 4096;

/// The axes that remain when those of size 1 are dropped and contiguous ones merged, innermost first. Axes of
/// size 1 make up a rank of at least 2.
struct Axes {
  Axes(math::Array<int64_t> given, std::span<const int64_t* const> operands) : count(std::ssize(operands)) {
    int64_t dense = 1;
    for (int64_t axis = given.size - 1; axis >= 0; dense *= given[axis--]) {
      if (given[axis] == 1) continue;
      require<UnsupportedError>(rank < max_rank, "a kernel cannot walk more than {} axes", max_rank);
      bool merges = rank > 0;
      for (int64_t i = 0; i < count; ++i) {
        strides[rank][i] = operands[i] != nullptr ? operands[i][axis] : dense;
        merges = merges && strides[rank][i] == strides[rank - 1][i] * sizes[rank - 1];
      }
      if (merges) {
        sizes[rank - 1] *= given[axis];
      } else {
        sizes[rank++] = given[axis];
      }
    }
    for (; rank < 2; ++rank) {
      sizes[rank] = 1;
      std::fill_n(strides[rank], count, rank == 0 ? 1 : 0);
    }
  }

  /// The axis along which some operand's elements are adjacent though its columns are not; 0 if there is
  /// none, or if its blocks would be tiny.
  int transposed_axis() const {
    for (int64_t i = 0; i < count; ++i) {
      for (int axis = 1; axis < rank && std::abs(strides[0][i]) > 1; ++axis) {
        if (strides[axis][i] == 1 && sizes[0] * sizes[axis] >= 64) return axis;
      }
    }
    return 0;
  }

  /// The next axis out, unless that makes tiny blocks and another is longer.
  int row_axis() const {
    int best = 1;
    for (int axis = 2; axis < rank && sizes[0] * sizes[best] < block_elements / 16; ++axis) {
      if (sizes[axis] > sizes[best]) best = axis;
    }
    return best;
  }

  /// Whether a few long rows read the same elements of some operand.
  bool rows_share_long_operand() const {
    int64_t rows = 1;
    bool share = false;
    for (int axis = 1; axis < rank; ++axis) {
      rows *= sizes[axis];
      for (int64_t i = 0; i < count; ++i) share |= strides[axis][i] == 0 && strides[0][i] != 0;
    }
    return share && rows <= 16 && sizes[0] > block_elements;
  }

  int64_t count;
  int rank = 0;
  int64_t sizes[max_rank];
  int64_t strides[max_rank][Walk::max_operands];
};

/// `size` if that is at most `limit`; otherwise the length, in whole vectors, of even parts of about `limit`.
int64_t side_length(int64_t size, int64_t limit) {
  if (size <= limit) return size;
  const int64_t even = divide_up(size, divide_up(size, limit));
  return limit < 16 ? even : divide_up(even, 16) * 16;
}

}  // namespace

Walk::Walk(math::Array<int64_t> sizes, std::span<const int64_t* const> operands, runtime::Binder& binder,
           Options options)
    : operands_(static_cast<int>(operands.size())) {
  const Axes axes(sizes, operands);
  rank_ = axes.rank;
  // Then each thread gets the same columns of every row, and what those share stays in its cache.
  if (options.in_any_order && axes.rows_share_long_operand()) fastest_axis_ = 1;
  const int transposed = axes.transposed_axis();
  const int row_axis = transposed != 0 ? transposed : axes.row_axis();
  const int64_t fewest_rows = std::min<int64_t>(axes.sizes[row_axis], transposed != 0 ? 64
                                                                      : options.tall  ? 16
                                                                                      : 1);
  columns_ = {0, axes.sizes[0],
              side_length(axes.sizes[0], block_elements / (transposed != 0 ? fewest_rows : 1))};
  rows_ = {row_axis, axes.sizes[row_axis],
           side_length(axes.sizes[row_axis], std::max(block_elements / columns_.length, fewest_rows))};

  auto* strides = binder.table<BlockStrides>(operands_);
  for (int i = 0; i < operands_; ++i) strides[i] = {axes.strides[row_axis][i], axes.strides[0][i]};
  strides_ = strides;

  for (int axis = 0; axis < rank_; ++axis) elements_ *= axes.sizes[axis];
  if (elements_ == rows_.length * columns_.length) return;
  auto* counts = binder.table<int64_t>(rank_ * (1 + operands_));
  int64_t* steps = counts + rank_;
  for (int axis = 0; axis < rank_; ++axis) {
    const int64_t length = axis == 0 ? columns_.length : axis == row_axis ? rows_.length : 1;
    counts[axis] = divide_up(axes.sizes[axis], length);
    blocks_ *= counts[axis];
    for (int i = 0; i < operands_; ++i) steps[axis * operands_ + i] = axes.strides[axis][i] * length;
  }
  counts_ = counts;
  steps_ = steps;
}

void Walk::seek(Position& position, int64_t block) const {
  std::fill_n(position.offsets, operands_, 0);
  for (int turn = fastest_axis_; turn < fastest_axis_ + rank_; ++turn) {
    const int axis = turn < rank_ ? turn : 0;
    const int64_t index = position.indices[axis] = block % counts_[axis];
    block /= counts_[axis];
    for (int i = 0; i < operands_; ++i) position.offsets[i] += index * steps_[axis * operands_ + i];
  }
}

void Walk::advance(Position& position) const {
  for (int turn = fastest_axis_; turn < fastest_axis_ + rank_; ++turn) {
    const int axis = turn < rank_ ? turn : 0;
    const bool wraps = position.indices[axis] + 1 == counts_[axis];
    const int64_t move = wraps ? -position.indices[axis] : 1;
    if (move == 0) continue;
    position.indices[axis] += move;
    for (int i = 0; i < operands_; ++i) position.offsets[i] += move * steps_[axis * operands_ + i];
    if (!wraps) return;
  }
}

std::string Walk::describe() const {
  return fmt::format("elements={} block={}x{}", elements_, rows_.length, columns_.length);
}

}  // namespace supple::cpu
