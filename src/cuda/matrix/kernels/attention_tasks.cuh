#pragma once

// What the forms of attention share: how a block finds its work.

#include "cuda/matrix/kernels/softmax.cuh"

namespace supple::cuda {

/// What is known of one of the tape's operands when the kernel is compiled. `key_stride` may be `unknown`.
template <int64_t key_stride_, bool is_same_for_rows_>
struct Mask {
  static constexpr int64_t key_stride = key_stride_;
  static constexpr bool is_same_for_rows = is_same_for_rows_;
};

template <int inputs>
struct AttentionOperands {
  Strided<4> query, key, value;
  Strided<4> tensors[inputs];  ///< The output, and the masks.
};

/// The rows of a task, in a tensor with axes for heads and queries.
template <class T>
struct HeadRows {
  T* first;  ///< The group's first head, for the task's first query.
  int64_t head_stride;
  int64_t wrap;              ///< From past the group's last head to the next query.
  std::uint64_t reciprocal;  ///< Of the group's size.
  unsigned first_head;
  int last;

  /// Rows past the last repeat it, as do keys, so that the tape sees only scores that exist.
  T* operator[](int row) const {
    const unsigned turn = first_head + least(row, last);
    const unsigned query = reciprocal != 0 ? __umul64hi(reciprocal, turn) : turn;
    return first + turn * head_stride + query * wrap;
  }

  bool has_aligned_chunks() const { return Matrix<T>{first, head_stride | wrap, 1}.has_aligned_chunks(); }
};

/// Some rows and some of the value's features, over one split of the keys.
template <class Tiling>
struct AttentionTask {
  AttentionTask(const AttentionArguments& attention, const Run& run, int64_t index)
      : group(attention.group), tile(index / attention.splits) {
    const Position<4> position = position_of<4>(tile, attention.tiles);
    batch = position.at[0];
    key_head = position.at[1];
    int64_t all_rows = attention.rows;
    int64_t all_keys = attention.keys;
    if (attention.starts) {
      const int64_t* const starts = run.resolve<const int64_t>(attention.starts);
      enter();
      start = starts[batch];
      all_keys = starts[batch + 1] - start;
      all_rows = all_keys * group.size;
    }
    const int64_t row = position.at[2] * Tiling::rows;
    query = row / group;
    head = row - query * group.size;
    rows = up_to(Tiling::rows, all_rows - row);
    feature = position.at[3] * Tiling::width;
    features = least<int64_t>(attention.value_depth - feature, Tiling::width);
    first_key = (index - tile * attention.splits.size) * attention.split_keys;
    keys = least(all_keys - first_key, attention.split_keys);
  }

  /// A tensor's rows, from `position` along its third axis and from `column`.
  template <class T>
  HeadRows<T> rows_of(const Run& run, const Strided<4>& tensor, int64_t position, int64_t column) const {
    return {tensor.template find<T>(run, {batch, key_head * group.size, position + query, column}),
            tensor.strides[1],
            tensor.strides[2] - group.size * tensor.strides[1],
            group.reciprocal,
            head,
            rows - 1};
  }

  const Divisor& group;
  int64_t start = 0;  ///< Of the batch's item, among the positions.
  int64_t tile, batch, key_head, query, feature, first_key, keys;
  unsigned head;  ///< Of the first row, within its group.
  int rows, features;
};

}  // namespace supple::cuda
