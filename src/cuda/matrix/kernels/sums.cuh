#pragma once

// A warp's share of a product, on the tensor cores or without.

#include "cuda/matrix/kernels/tiles.cuh"

namespace supple::cuda {

template <class A, class B>
inline constexpr bool suits_tensor_cores = is_same<A, B> && sizeof(A) == 2;

inline unsigned lane() { return threadIdx.x % warp_size; }

/// A thread's share of four 8 by 8 matrices of 16-bit floats.
struct Fragment {
  unsigned words[4];
};

/// Each lane names one of the 32 rows.
template <bool transposes>
Fragment load_fragment(const void* row) {
  Fragment fragment;
  unsigned* const words = fragment.words;
  if constexpr (transposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row)));
  }
  return fragment;
}

/// A matrix in a warp's registers, as the tensor cores lay it out. Of each 8 by 8 square, a thread has two
/// neighbours in one row, and four lanes share that row. Plain arithmetic keeps to the same layout, so all
/// that comes before and after a product is written once.
template <class Sum, int rows, int columns>
struct Sums {
  static constexpr int own_rows = rows / 8;
  static constexpr int own_columns = columns / 4;

  static int row_of(int i) { return i * 8 + static_cast<int>(lane() / 4); }
  static int column_of(int j) { return j / 2 * 8 + j % 2 + static_cast<int>(lane() % 4 * 2); }

  Sum values[own_rows][own_columns] = {};

  /// Adds the product of two tiles. `b` is `[depth, columns]` if it lies `by_rows`, or else the transpose.
  template <int depth, bool by_rows, class A, class B>
  void add_product(const A& a, const B& b) {
    if constexpr (suits_tensor_cores<typename A::Element, typename B::Element>) {
      add_fragments<depth, by_rows>(b, [&](int row, int k) {
        return load_fragment<false>(a.from(row, k).at(lane() % 16, lane() / 16 * 8));
      });
    } else {
#pragma unroll 1
      for (unsigned k = 0; k < depth; k += chunk_size<Sum>) add_chunk<by_rows>(a, b, k);
    }
  }

  /// Likewise on the tensor cores, where `fragment_at(row, k)` gives 16 by 16 of the left side.
  template <int depth, bool by_rows, class B>
  void add_fragments(const B& b, const auto& fragment_at) {
#pragma unroll
    for (int k = 0; k < depth; k += 16) {
      Fragment left[rows / 16];
#pragma unroll
      for (int i = 0; i < rows / 16; ++i) left[i] = fragment_at(16 * i, k);
#pragma unroll
      for (int j = 0; j < columns / 16; ++j) {
        const Fragment right = load_fragment<by_rows>(
            by_rows ? b.from(k, 16 * j).at(lane() % 16, lane() / 16 * 8)
                    : b.from(16 * j, k).at(lane() % 8 + lane() / 16 * 8, lane() / 8 % 2 * 8));
#pragma unroll
        for (int i = 0; i < rows / 16; ++i) {
          multiply<typename B::Element>(2 * i, 4 * j, left[i], right.words[0], right.words[1]);
          multiply<typename B::Element>(2 * i, 4 * j + 2, left[i], right.words[2], right.words[3]);
        }
      }
    }
  }

  /// 16 by 16 of them, rounded to `T`, as the left side of another product.
  template <class T>
  Fragment fragment(int row, int column) const {
    Fragment fragment;
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      const float* const pair = &values[row / 8 + n % 2][column / 4 + n / 2 * 2];
      if constexpr (is_same<T, Float16>) {
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(fragment.words[n]) : "f"(pair[1]), "f"(pair[0]));
      } else {
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(fragment.words[n]) : "f"(pair[1]), "f"(pair[0]));
      }
    }
    return fragment;
  }

  /// To the places that `at(row, column)` gives.
  void store(const auto& at) const {
#pragma unroll
    for (int i = 0; i < own_rows; ++i) {
#pragma unroll
      for (int j = 0; j < own_columns; j += 2)
        *reinterpret_cast<Pack<Sum, 2>*>(at(row_of(i), column_of(j))) = {values[i][j], values[i][j + 1]};
    }
  }

 private:
  template <class T>
  void multiply(int i, int j, const Fragment& a, unsigned b0, unsigned b1) {
#define SUPPLE_MULTIPLY(type)                                                                          \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                           \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                           \
      : "+f"(values[i][j]), "+f"(values[i][j + 1]), "+f"(values[i + 1][j]), "+f"(values[i + 1][j + 1]) \
      : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b0), "r"(b1))
    if constexpr (is_same<T, Float16>) {
      SUPPLE_MULTIPLY("f16");
    } else {
      SUPPLE_MULTIPLY("bf16");
    }
#undef SUPPLE_MULTIPLY
  }

  /// With 8 by 8 sums in a thread, 16 loads feed 256 multiplications.
  template <bool by_rows>
  void add_chunk(const auto& a, const auto& b, unsigned k) {
    constexpr int count = chunk_size<Sum>;
    Pack<Sum, count> left[own_rows];
#pragma unroll
    for (int i = 0; i < own_rows; ++i)
      left[i] = convert<Sum>(a.from(8 * i, 0).template pack<count>(row_of(0), k));
#pragma unroll
    for (int j = 0; j < own_columns; j += 2) {
      Pack<Sum, count> right[2];
      if constexpr (by_rows) {
#pragma unroll
        for (int n = 0; n < count; ++n) {
          const Pack<Sum, 2> pair = convert<Sum>(b.template pack<2>(k + n, column_of(j)));
          right[0][n] = pair[0];
          right[1][n] = pair[1];
        }
      } else {
        right[0] = convert<Sum>(b.from(4 * j, 0).template pack<count>(column_of(0), k));
        right[1] = convert<Sum>(b.from(4 * j, 0).template pack<count>(column_of(1), k));
      }
#pragma unroll
      for (int n = 0; n < count; ++n) {
#pragma unroll
        for (int i = 0; i < own_rows; ++i) {
          values[i][j] += left[i][n] * right[0][n];
          values[i][j + 1] += left[i][n] * right[1][n];
        }
      }
    }
  }
};

/// For `count` blocks that each store part of one result. Tells the last to get here, which then sees all the
/// parts. It combines them in their own order, so the result does not depend on which came last.
inline bool is_last_to_arrive(const Run& run, int result, int count) {
  __syncthreads();
  bool is_last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicInc(&run.control->arrivals[result], count - 1) == count - 1;
    __threadfence();
  }
  return __syncthreads_or(is_last) != 0;
}

}  // namespace supple::cuda
