#include "cpu/block_copy.hpp"

#include <cstring>
#include <utility>

#include "base/error.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/block_copy.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

/// A block of elements, which are moved as unsigned integers.
template <class T>
struct Block {
  T* data;
  BlockStrides strides;

  HWY_INLINE T* at(int64_t row, int64_t column) const {
    return data + row * strides.row + column * strides.column;
  }
  HWY_INLINE Block transposed() const { return {data, {strides.column, strides.row}}; }
};

/// Fills each row of `target`, whose columns are adjacent, with `read(row, column, count)`.
template <class T, class Read>
HWY_INLINE void write_rows(Block<T> target, int64_t rows, int64_t columns, const Read& read) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t width = hn::MaxLanes(tag);
  for (int64_t row = 0; row < rows; ++row) {
    T* start = target.at(row, 0);
    if (columns < width) {
      store_some(tag, read(row, 0, columns), start, columns);
      continue;
    }
    for (int64_t column = 0; column < columns - width; column += width) {
      hn::StoreU(read(row, column, width), tag, start + column);
    }
    // Overlaps the vector before it rather than be masked.
    hn::StoreU(read(row, columns - width, width), tag, start + columns - width);
  }
}

/// A vector whose 128-bit parts lie `stride` elements apart.
template <class Tag, class T>
HWY_INLINE hn::Vec<Tag> load_parts(Tag tag, const T* source, int64_t stride) {
  constexpr int64_t parts = hn::MaxLanes(tag) * sizeof(T) / 16;
  if constexpr (parts == 1) {
    return hn::LoadU(tag, source);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_parts(half, source + parts / 2 * stride, stride),
                       load_parts(half, source, stride));
  }
}

/// Transposes as many rows as 128 bits hold, by one vector of columns. The loads put each 128-bit part in its
/// place, so that only the cheap shuffles within those parts remain.
template <class Tag, class T>
HWY_INLINE void transpose_tile(Tag tag, const T* source, int64_t column_stride, T* target,
                               int64_t row_stride) {
  constexpr int side = 16 / sizeof(T);
  hn::Vec<Tag> lines[side];
#pragma GCC unroll 16
  for (int i = 0; i < side; ++i) lines[i] = load_parts(tag, source + i * column_stride, side * column_stride);
#pragma GCC unroll 4
  for (int round = 1; round < side; round *= 2) {
    hn::Vec<Tag> mixed[side];
#pragma GCC unroll 8
    for (int i = 0; i < side / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(tag, lines[i], lines[i + side / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(tag, lines[i], lines[i + side / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < side; ++i) lines[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < side; ++i) hn::StoreU(lines[i], tag, target + i * row_stride);
}

/// The source's rows and the target's columns are adjacent, and the block holds a tile. Tiles at the edges
/// overlap their neighbours.
template <class Tag, class T>
HWY_NOINLINE void transpose(Tag tag, Block<const T> source, Block<T> target, int64_t rows, int64_t columns) {
  constexpr int64_t side = 16 / sizeof(T);
  constexpr int64_t width = hn::MaxLanes(tag);
  constexpr int64_t band = 64 / sizeof(T);  // Uses up each cache line of the source while it is at hand.
  for (int64_t first = 0; first < rows; first += band) {
    for (int64_t left = 0; left < columns; left += width) {
      const int64_t column = std::min(left, columns - width);
      for (int64_t top = first; top < std::min(first + band, rows); top += side) {
        const int64_t row = std::min(top, rows - side);
        transpose_tile(tag, source.at(0, column) + row, source.strides.column, target.at(row, 0) + column,
                       target.strides.row);
      }
    }
  }
}

/// From three colour planes to pixels, or back. There is at least a vector of pixels.
template <bool to_pixels, class T>
HWY_NOINLINE void transpose_colours(const T* source, T* target, int64_t plane_stride, int64_t pixels) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t width = hn::MaxLanes(tag);
  for (int64_t first = 0; first < pixels; first += width) {
    const int64_t pixel = std::min(first, pixels - width);
    if constexpr (to_pixels) {
      const T* plane = source + pixel;
      hn::StoreInterleaved3(hn::LoadU(tag, plane), hn::LoadU(tag, plane + plane_stride),
                            hn::LoadU(tag, plane + 2 * plane_stride), tag, target + 3 * pixel);
    } else {
      hn::Vec<decltype(tag)> colours[3];
      hn::LoadInterleaved3(tag, source + 3 * pixel, colours[0], colours[1], colours[2]);
#pragma GCC unroll 3
      for (int i = 0; i < 3; ++i) hn::StoreU(colours[i], tag, target + i * plane_stride + pixel);
    }
  }
}

template <class T>
HWY_NOINLINE void copy_elements(Block<const T> source, Block<T> target, int64_t rows, int64_t columns) {
  if (columns < 8 && columns < rows)
    return copy_elements(source.transposed(), target.transposed(), columns, rows);
  for (int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 4
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(target.at(row, column), source.at(row, column), sizeof(T));
    }
  }
}

template <class T>
void copy(const void* source_data, BlockStrides from, void* target_data, BlockStrides to, int64_t rows,
          int64_t columns) {
  const Block<const T> source{static_cast<const T*>(source_data), from};
  const Block<T> target{static_cast<T*>(target_data), to};
  const hn::ScalableTag<T> tag;
  constexpr int64_t width = hn::MaxLanes(tag);
  constexpr int64_t side = 16 / sizeof(T);
  if (to.column != 1) return copy_elements(source, target, rows, columns);
  if (from.column == 1) {
    return write_rows(target, rows, columns, [&](int64_t row, int64_t column, int64_t count) HWY_ATTR {
      return load_some(tag, source.at(row, 0) + column, count);
    });
  }
  if (from.column == 0) {
    return write_rows(target, rows, columns, [&](int64_t row, int64_t, int64_t) HWY_ATTR {
      T element;
      std::memcpy(&element, source.at(row, 0), sizeof element);
      return hn::Set(tag, element);
    });
  }
  if constexpr (sizeof(T) > 1) {  // Highway reverses no bytes.
    if (from.column == -1 && columns >= width) {
      return write_rows(target, rows, columns, [&](int64_t row, int64_t column, int64_t) HWY_ATTR {
        return hn::Reverse(tag, hn::LoadU(tag, source.at(row, 0) - column - (width - 1)));
      });
    }
  }
  if (from.row == 1 && columns == 3 && to.row == 3 && rows >= width) {
    return transpose_colours<true>(source.data, target.data, from.column, rows);
  }
  if (from.row == 1 && rows == 3 && from.column == 3 && columns >= width) {
    return transpose_colours<false>(source.data, target.data, to.row, columns);
  }
  if (from.row != 1 || rows < side || columns < side) return copy_elements(source, target, rows, columns);
  if (columns < width) return transpose(hn::Full128<T>(), source, target, rows, columns);
  transpose(tag, source, target, rows, columns);
}

}  // namespace

BlockCopy find_block_copy(int width) {
  switch (width) {
    case 1: return copy<std::uint8_t>;
    case 2: return copy<std::uint16_t>;
    case 4: return copy<std::uint32_t>;
    case 8: return copy<std::uint64_t>;
    default: fail<UnsupportedError>("elements of {} bytes cannot be copied", width);
  }
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(find_block_copy);

BlockCopy block_copy(int width) { return SUPPLE_DISPATCH(find_block_copy)(width); }

}  // namespace supple::cpu
#endif
