#pragma once

// The innermost layer of every product: a tile of sums that stays in registers.

#include <atomic>
#include <cstddef>
#include <span>

#include <supple/data_type.hpp>

#include "cpu/caches.hpp"
#include "cpu/matrix/range.hpp"

/// An array stays in registers only if every loop over it is unrolled whole.
#define SUPPLE_UNROLLED _Pragma("GCC unroll 16")

namespace supple::cpu {

/// 6 rows of 4 vectors leave 8 of 32 registers for weights and broadcasts; with 16 registers, 2 vectors.
inline constexpr int tile_rows = 6;
inline constexpr int64_t max_panel_columns = 64;

/// Rows of floats with adjacent columns. A stride of 0 repeats one row.
template <class T>
struct Rows {
  T* data = nullptr;
  int64_t stride = 0;

  explicit operator bool() const { return data != nullptr; }

  /// The rows that start at that element; absent if these are.
  Rows from(int64_t row, int64_t column) const {
    return {data != nullptr ? data + row * stride + column : nullptr, stride};
  }
};

/// As the type of a right side: each element is two bfloat16 that follow one another along the depth, and so
/// is each "float" of the left side. One instruction multiplies and adds both.
inline constexpr DataType bfloat16_pairs = DataType::uint32;

/// A matrix of float32 or 16-bit floats with any strides, in elements, and any alignment.
struct StridedMatrix {
  const std::byte* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  DataType type = DataType::float32;

  static StridedMatrix of(const float* data, int64_t row_stride, int64_t column_stride) {
    return {reinterpret_cast<const std::byte*>(data), row_stride, column_stride};
  }

  int64_t width() const { return type == DataType::float32 || type == bfloat16_pairs ? 4 : 2; }
  DataType number_type() const { return type == bfloat16_pairs ? DataType::bfloat16 : type; }

  template <class T = float>
  const T* elements() const {
    return reinterpret_cast<const T*>(data);
  }

  StridedMatrix from(int64_t row, int64_t column) const {
    return {data + (row * row_stride + column * column_stride) * width(), row_stride, column_stride, type};
  }
};

/// The left side of a product. Each row has `segments` runs of `depth` adjacent floats.
struct Left {
  int64_t rows = 0;
  int64_t depth = 0;
  /// A plain matrix, whose rows are one segment. Unused if there is a `table`.
  Rows<const float> matrix;
  /// Where each run starts, as `table[segment * rows + row]`: a convolution's windows, left where they lie.
  const float* const* table = nullptr;
  int64_t segments = 1;
  /// The first row of the right side that each segment meets. If null, they follow one another.
  const int64_t* meets = nullptr;
  /// The run that stands for all those wholly in a window's padding.
  const float* padding = nullptr;

  /// Finds a segment of some rows, moved along by `offset`. Returns false if it is all padding.
  template <int count>
  [[gnu::always_inline]] bool find_runs(int64_t row, int64_t segment, int64_t offset,
                                        const float* (&runs)[count]) const {
    if (table == nullptr) {
      SUPPLE_UNROLLED for (int r = 0; r < count; ++r) {
        runs[r] = matrix.data + (row + r) * matrix.stride + offset;
      }
      return true;
    }
    const float* const* entries = table + segment * rows + row;
    SUPPLE_UNROLLED for (int r = 0; r < count; ++r) runs[r] = entries[r] + offset;
    SUPPLE_UNROLLED for (int r = 0; r < count; ++r) {
      if (entries[r] != padding) [[likely]] {
        return true;
      }
    }
    return false;
  }

  int64_t row_met_by(int64_t segment) const { return meets != nullptr ? meets[segment] : segment * depth; }
};

/// The last that a tile does to its sums.
struct Ending {
  bool relu = false;
  /// Optional. Set if a sum is not finite, before a Relu can hide that.
  std::atomic<bool>* doubt = nullptr;
};

/// Stores `relu(sums + addend)` straight from the registers, in the 16-bit type of the tile's weights.
struct Narrowing {
  Rows<std::uint16_t> results;
  Rows<const std::uint16_t> addend;  ///< Optional.
  bool relu = false;
  bool is_finite = true;  ///< Cleared if a value is not, in that type.
};

/// `c = relu(scale * (start + a * b) + addend)` for all rows, and at most one panel's columns.
struct Strip {
  Left a;
  int64_t a_offset = 0;  ///< Added to the start of each run.
  /// Either its row stride is 1, and each sum is a dot product: for too few rows to repay a transposition, or
  /// too few columns to fill a vector. Or else its column stride is 1, and each row can be read up to a whole
  /// number of vectors. 16-bit floats are widened in registers.
  StridedMatrix b;
  int64_t columns = 0;
  Rows<const float> start;   ///< Optional. May be `c`.
  Rows<const float> addend;  ///< Optional.
  float scale = 1;
  Ending ending;
  Rows<float> c;
  Narrowing* narrowing = nullptr;  ///< In place of `c`. Not for dot products.
  /// Memory that the next strip will read. It is fetched at an even pace while this one works.
  const std::byte* upcoming = nullptr;
  int64_t upcoming_bytes = 0;
  /// With one or two rows, the strip's own `b` is what it waits for.
  Fetch fetch = Fetch::never;
};

/// The tile's shape and code for one instruction set.
struct Tiles {
  int64_t lanes = 0;
  int64_t panel_columns = 0;

  void (*multiply)(const Strip& strip) = nullptr;

  /// Copies `rows` by `columns` elements to float32 rows of `padded(columns)`, which it fills up with zeros.
  void (*pack)(const StridedMatrix& source, int64_t rows, int64_t columns, float* target) = nullptr;

  /// Whether each strip is told what the next will read.
  bool prefetches = true;
  /// Whether the processor multiplies `bfloat16_pairs`.
  bool has_pairs = false;

  int64_t padded(int64_t columns) const { return (columns + lanes - 1) & -lanes; }

  /// The columns of some panels, of `total` in all.
  Range columns_of(Range panels, int64_t total) const {
    return {panels.begin * panel_columns, std::min(panels.end * panel_columns, total)};
  }

  /// Whether dot products would beat a tile, most of whose lanes would be idle.
  bool is_narrow(int64_t columns, int64_t depth) const {
    return 4 * columns <= lanes && depth >= lanes * columns;
  }

  /// Whether a product with constant weights should work in `bfloat16_pairs`.
  bool suits_pairs(DataType input, DataType weights, int64_t columns, int64_t depth) const {
    return has_pairs && input == DataType::bfloat16 && weights == input && depth % 2 == 0 &&
           4 * columns > lanes;
  }

  /// Those of the instruction set in use.
  static const Tiles& chosen(bool prefetches = true);
};

}  // namespace supple::cpu
