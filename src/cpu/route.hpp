#pragma once

#include "base/error.hpp"
#include "cpu/device.hpp"
#include "cpu/walk.hpp"
#include "math/kernels.hpp"

namespace supple::cpu {

/// Pairs each element of a `math::Gather`'s output with its place in the data.
class Route {
 public:
  /// The walk's operands.
  enum : int { output_operand, data_operand, first_index_operand };

  Route(const math::Gather& gather, runtime::Binder& binder) : gather(gather), walk(walk_of(gather, binder)) {
    for (int i = 0; i < gather.indices.size; ++i) {
      by_rows = by_rows && walk.strides(first_index_operand + i).column == 0;
      by_columns = by_columns && walk.strides(first_index_operand + i).row == 0;
    }
  }

  /// Calls `use(i, move)` with the sum of all indices' moves, for `count` positions in one direction from the
  /// start of a block's `row`.
  template <class Use>
  void follow_line(const Stream& stream, const int64_t* offsets, int64_t row,
                   int64_t BlockStrides::*direction, int64_t count, Use use) const {
    const math::Array<Index> indices = gather.indices;
    const auto follow = [&](int index, int64_t first, int64_t length, auto visit) {
      const BlockStrides strides = walk.strides(first_index_operand + index);
      const int64_t offset =
          offsets[first_index_operand + index] + row * strides.row + first * strides.*direction;
      for_each_move(indices[index], stream, offset, strides.*direction, length, visit);
    };
    if (indices.size == 1) return follow(0, 0, count, use);
    constexpr int64_t batch = 256;
    int64_t moves[batch];
    for (int64_t first = 0; first < count; first += batch) {
      const int64_t length = std::min(batch, count - first);
      std::fill_n(moves, length, 0);
      for (int index = 0; index < indices.size; ++index) {
        follow(index, first, length, [&moves](int64_t i, int64_t move) { moves[i] += move; });
      }
      for (int64_t i = 0; i < length; ++i) use(first + i, moves[i]);
    }
  }

  std::string describe() const {
    return fmt::format("width={} indices={} {}", gather.width, gather.indices.size, walk.describe());
  }

  const math::Gather& gather;
  Walk walk;
  bool by_rows = true;     ///< Whether the indices stay the same all along a row.
  bool by_columns = true;  ///< Whether they are the same in each row.

 private:
  using Index = math::Gather::Index;

  static Walk walk_of(const math::Gather& gather, runtime::Binder& binder) {
    require<UnsupportedError>(gather.indices.size <= max_rank, "more than {} axes are indexed", max_rank);
    const int64_t* strides[Walk::max_operands] = {nullptr, gather.data.strides.data};
    int operands = first_index_operand;
    for (const Index& index : gather.indices) strides[operands++] = index.values.strides.data;
    const Walk walk(gather.sizes, std::span(strides, operands), binder, {});
    for (int i = first_index_operand; i < operands; ++i) {
      if (walk.strides(i).row != 0) return walk;
    }
    return {gather.sizes, std::span(strides, operands), binder, {.tall = true}};
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void fail_outside(int64_t index, int64_t extent) {
    fail<RunError>("index {} is outside [{}, {})", index, -extent, extent);
  }

  /// Calls `use(i, move)` for `count` of an index's values, where `move` is how far that value moves the
  /// data.
  template <class Use>
  static void for_each_move(const Index& index, const Stream& stream, int64_t offset, int64_t stride,
                            int64_t count, Use use) {
    const auto read = [=, extent = index.extent, step = index.stride](const auto* values) {
      for (int64_t i = 0; i < count; ++i) {
        int64_t position = values[offset + i * stride];
        if (static_cast<std::uint64_t>(position) >= static_cast<std::uint64_t>(extent)) [[unlikely]] {
          if (position < -extent || position >= extent) fail_outside(position, extent);
          position += extent;
        }
        use(i, position * step);
      }
    };
    if (index.type == DataType::int32) return read(stream.resolve<const std::int32_t>(index.values.address));
    read(stream.resolve<const int64_t>(index.values.address));
  }
};

}  // namespace supple::cpu
