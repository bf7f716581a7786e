#pragma once

// Parts of matrices in shared memory, and how they get there.

#include "cuda/kernels/basics.cuh"
#include "cuda/matrix/kernels/arguments.hpp"

namespace supple::cuda {

extern __shared__ __align__(1024) char shared_memory[];

template <class T>
inline constexpr int chunk_size = chunk_bytes / sizeof(T);

inline unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

/// How many of the next `most` exist, if `count` are left.
inline int up_to(int most, int64_t count) { return count <= 0 ? 0 : least<int64_t>(count, most); }

/// Starts copying the first `valid` of some bytes to shared memory, with zeros for the rest.
template <int bytes>
void start_copy(void* target, const void* source, int valid) {
  if constexpr (bytes == chunk_bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(target)), "l"(source),
                 "r"(valid));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(target)), "l"(source),
                 "n"(bytes), "r"(valid));
  }
}

/// Closes a batch of this thread's copies.
inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all but the block's latest `pending` batches. It is also a barrier.
template <int pending = 0>
void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
  __syncthreads();
}

/// Where a chunk of a tile comes from. Past its `valid` elements it is zeros.
template <class T>
struct Chunk {
  const T* first;
  int valid;

  Pack<T, chunk_size<T>> read(int64_t stride) const {
    Pack<T, chunk_size<T>> pack;
#pragma unroll
    for (int i = 0; i < chunk_size<T>; ++i) pack[i] = i < valid ? first[i * stride] : T{};
    return pack;
  }
};

/// A matrix in global memory.
template <class T>
struct Matrix {
  const T* first;
  int64_t row_stride;
  int64_t column_stride;

  bool has_aligned_chunks() const {
    return column_stride == 1 &&
           (reinterpret_cast<std::uint64_t>(first) | row_stride * sizeof(T)) % chunk_bytes == 0;
  }
};

/// Rows of `width` elements. The chunks of each are permuted, so that those of one column in 8 neighbouring
/// rows lie in different banks.
template <class T, int width>
class Tile {
 public:
  using Element = T;
  static constexpr int row_bytes = width * sizeof(T);

  explicit Tile(char* start, unsigned column = 0) : start_(start), column_(column) {}

  /// `row` is a multiple of 8, so the permutation stays as it is.
  Tile from(unsigned row, unsigned column) const { return Tile(start_ + row * row_bytes, column_ + column); }

  T* at(unsigned row, unsigned column) const {
    constexpr unsigned period = least(chunks & -chunks, 8);
    const unsigned byte = (column_ + column) * unsigned{sizeof(T)};
    return reinterpret_cast<T*>(start_ + row * row_bytes +
                                (byte ^ row / (8 / period) % period * chunk_bytes));
  }

  /// The elements lie in one chunk.
  template <int count>
  Pack<T, count>& pack(unsigned row, unsigned column) const {
    return *reinterpret_cast<Pack<T, count>*>(at(row, column));
  }

  /// The one at which this thread fills a chunk of some rows.
  static int own_column() { return threadIdx.x % chunks * chunk_size<T>; }

  /// The block starts to fill `rows` rows. `find(row)` gives the `Chunk` at `own_column`.
  template <int rows, int threads>
  void fill(const auto& find) const {
    for_each_own_row<rows, threads, rows>([&](T* target, unsigned row) {
      const Chunk<T> chunk = find(row);
      start_copy<chunk_bytes>(target, chunk.first, chunk.valid * sizeof(T));
    });
  }

  /// Likewise, for chunks that may not be aligned, and whose elements may lie apart.
  template <int rows, int threads>
  void fill(bool is_aligned, int64_t stride, const auto& find) const {
    if (is_aligned) return fill<rows, threads>(find);
    for_each_own_row<rows, threads, 1>([&](T* target, unsigned row) { gather(target, find(row), stride); });
  }

  /// Likewise, from a matrix that has only so many rows and columns left from `row` and `column`.
  template <int rows, int threads, bool is_aligned = false>
  void fill(const Matrix<T>& matrix, int64_t row, int64_t column, int64_t rows_left,
            int64_t columns_left) const {
    const T* const first =
        matrix.first + row * matrix.row_stride + (column + own_column()) * matrix.column_stride;
    const int valid = up_to(chunk_size<T>, columns_left - own_column());
    const int valid_rows = up_to(rows, rows_left);
    fill<rows, threads>(is_aligned || matrix.has_aligned_chunks(), matrix.column_stride, [&](int i) {
      return Chunk<T>{first + i * matrix.row_stride, i < valid_rows ? valid : 0};
    });
  }

 private:
  static constexpr int chunks = row_bytes / chunk_bytes;

  template <int rows, int threads, int unrolled>
  void for_each_own_row(const auto& work) const {
    constexpr int rows_at_once = threads / chunks;
    const unsigned first = threadIdx.x / chunks;
    if (threads % chunks != 0 && first >= rows_at_once) return;
#pragma unroll(unrolled)
    for (int row = 0; row < rows; row += rows_at_once) {
      if (rows % rows_at_once != 0 && first + row >= rows) break;
      work(rows_at_once % 8 == 0 ? from(row, 0).at(first, own_column()) : at(first + row, own_column()),
           first + row);
    }
  }

  static void gather(T* target, Chunk<T> chunk, int64_t stride) {
    if constexpr (sizeof(T) >= 4) {
#pragma unroll
      for (int i = 0; i < chunk_size<T>; ++i)
        start_copy<sizeof(T)>(target + i, chunk.first + i * stride, i < chunk.valid ? sizeof(T) : 0);
    } else {
      *reinterpret_cast<Pack<T, chunk_size<T>>*>(target) = chunk.read(stride);
    }
  }

  char* start_;
  unsigned column_;
};

}  // namespace supple::cuda
