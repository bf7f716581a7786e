#include <cstring>
#include <string>

#include "base/error.hpp"
#include "cpu/kernels.hpp"
#include "cpu/simd.hpp"
#include "cpu/walk.hpp"
#include "math/kernels.hpp"

namespace supple::cpu {
namespace {

using Index = math::Gather::Index;

/// The walk's operands.
enum : int { output_operand, data_operand, first_index_operand };

[[noreturn, gnu::cold, gnu::noinline]] void fail_outside(int64_t index, int64_t extent) {
  fail<RunError>("index {} is outside [{}, {})", index, -extent, extent);
}

/// Calls `use(i, move)` for `count` of an index's values, where `move` is how far that value moves the data.
template <class Use>
void for_each_move(const Index& index, const Stream& stream, int64_t offset, int64_t stride, int64_t count,
                   Use use) {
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

struct Gather {
  using Parameters = math::Gather;

  struct Args {
    const Parameters* gather;
    BlockCopy copy;
    bool by_rows;  ///< Whether the indices stay the same all along a row.
    Walk walk;
  };

  static Args bind(const Parameters& gather, runtime::Binder& binder) {
    require<UnsupportedError>(gather.indices.size <= max_rank, "more than {} axes are indexed", max_rank);
    const int64_t* strides[Walk::max_operands] = {nullptr, gather.data.strides.data};
    int operands = first_index_operand;
    for (const Index& index : gather.indices) strides[operands++] = index.values.strides.data;
    const Walk walk(gather.sizes, std::span(strides, operands), binder);
    bool by_rows = true;
    for (int i = first_index_operand; i < operands; ++i) by_rows = by_rows && walk.strides(i).column == 0;
    return {&gather, block_copy(gather.width), by_rows, walk};
  }

  static void launch(const Args& args, Stream& stream) {
    const double nanoseconds = (args.by_rows ? 0.1 : 0.5) * static_cast<double>(args.walk.elements());
    args.walk.run(stream.pool(), nanoseconds, [&](const int64_t* offsets, int64_t rows, int64_t columns) {
      switch (args.gather->width) {
        case 1: return take_block<1>(args, stream, offsets, rows, columns);
        case 2: return take_block<2>(args, stream, offsets, rows, columns);
        case 4: return take_block<4>(args, stream, offsets, rows, columns);
        default: return take_block<8>(args, stream, offsets, rows, columns);
      }
    });
  }

  static std::string describe(const Args& args) {
    return fmt::format("width={} indices={} {}", args.gather->width, args.gather->indices.size,
                       args.walk.describe());
  }

 private:
  template <int64_t width>
  static void take_block(const Args& args, const Stream& stream, const int64_t* offsets, int64_t rows,
                         int64_t columns) {
    const BlockStrides from = args.walk.strides(data_operand);
    const BlockStrides to = args.walk.strides(output_operand);
    const auto* data =
        stream.resolve<const std::byte>(args.gather->data.address + offsets[data_operand] * width);
    auto* output = stream.resolve<std::byte>(args.gather->output + offsets[output_operand] * width);
    if (args.by_rows && from.column == 1 && columns * width < 32) {
      return follow_line(args, stream, offsets, 0, &BlockStrides::row, rows, [=](int64_t row, int64_t move) {
        copy_few_bytes(output + row * to.row * width, data + (row * from.row + move) * width,
                       columns * width);
      });
    }
    if (args.by_rows) {
      return follow_line(args, stream, offsets, 0, &BlockStrides::row, rows,
                         [=, copy = args.copy](int64_t row, int64_t move) {
                           copy(data + (row * from.row + move) * width, from, output + row * to.row * width,
                                to, 1, columns);
                         });
    }
    for (int64_t row = 0; row < rows; ++row, data += from.row * width, output += to.row * width) {
      follow_line(args, stream, offsets, row, &BlockStrides::column, columns,
                  [=](int64_t column, int64_t move) {
                    std::memcpy(output + column * width, data + (column * from.column + move) * width, width);
                  });
    }
  }

  /// Calls `use(i, move)` with the sum of all indices' moves, for `count` positions in one direction from the
  /// start of a block's `row`.
  template <class Use>
  static void follow_line(const Args& args, const Stream& stream, const int64_t* offsets, int64_t row,
                          int64_t BlockStrides::*direction, int64_t count, Use use) {
    const math::Array<Index> indices = args.gather->indices;
    const auto follow = [&](int index, int64_t first, int64_t length, auto visit) {
      const BlockStrides strides = args.walk.strides(first_index_operand + index);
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
};

}  // namespace

void add_gather_kernel(runtime::KernelRegistry& registry, Device& device) { registry.add<Gather>(device); }

}  // namespace supple::cpu
