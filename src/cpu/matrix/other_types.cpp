#include "cpu/matrix/other_types.hpp"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matrix/other_types.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matrix/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

/// A block of `b` in the nearest cache. It takes the compiler's own vectors, since Highway cannot multiply
/// all these types.
template <class T>
class Block {
 public:
  static constexpr int64_t width = 2 * lanes * sizeof(float) / sizeof(T);
  static constexpr int64_t most_depth = 64;

  Block(const PlainProduct& product, Range depth, Range columns)
      : product_(product), depth_(depth), columns_(columns) {
    const T* b = reinterpret_cast<const T*>(product.b) + columns.begin * product.b_column_stride;
    for (int64_t k = 0; k < depth.size(); ++k) {
      copy_line(b + (depth.begin + k) * product.b_row_stride, product.b_column_stride, lines_[k]);
    }
  }

  template <int rows>
  HWY_INLINE void add_to(int64_t row) const {
    const T* a = reinterpret_cast<const T*>(product_.a) + row * product_.a_row_stride + depth_.begin;
    Vector sums[rows][2] = {};
    for (int64_t k = 0; k < depth_.size(); ++k) {
      SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
        sums[r][0] += a[r * product_.a_row_stride + k] * lines_[k][0];
        sums[r][1] += a[r * product_.a_row_stride + k] * lines_[k][1];
      }
    }
    SUPPLE_UNROLLED for (int r = 0; r < rows; ++r) {
      T* c = reinterpret_cast<T*>(product_.c) + (row + r) * product_.c_row_stride + columns_.begin;
      Vector line[2] = {};
      if (depth_.begin > 0) copy_line(c, 1, line);
      line[0] += sums[r][0];
      line[1] += sums[r][1];
      columns_.size() == width ? std::memcpy(c, line, sizeof line)
                               : std::memcpy(c, line, columns_.size() * sizeof(T));
    }
  }

 private:
  using Vector [[gnu::vector_size(lanes * sizeof(float))]] = T;

  HWY_INLINE void copy_line(const T* source, int64_t stride, Vector (&line)[2]) const {
    if (stride == 1 && columns_.size() == width) {
      std::memcpy(line, source, sizeof line);
      return;
    }
    T elements[width] = {};
    for (int64_t j = 0; j < columns_.size(); ++j) elements[j] = source[j * stride];
    std::memcpy(line, elements, sizeof line);
  }

  const PlainProduct product_;
  Range depth_;
  Range columns_;
  Vector lines_[most_depth][2];
};

template <class T>
void multiply(const PlainProduct& product) {
  const Pieces depths = Pieces::up_to(Block<T>::most_depth, product.depth);
  for (int64_t piece = 0; piece < depths.count; ++piece) {
    for (int64_t column = 0; column < product.columns; column += Block<T>::width) {
      const Block<T> block(product, depths[piece],
                           {column, std::min(column + Block<T>::width, product.columns)});
      int64_t row = 0;
      for (; row + 4 <= product.rows; row += 4) block.template add_to<4>(row);
      for (; row < product.rows; ++row) block.template add_to<1>(row);
    }
  }
}

}  // namespace

MultiplyPlain multiplier_of(DataType type) {
  if (is_float(type)) return type == DataType::float64 ? multiply<double> : nullptr;
  return type == DataType::int32 ? multiply<std::uint32_t> : multiply<std::uint64_t>;
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(multiplier_of);

MultiplyPlain plain_multiplier(DataType type) { return SUPPLE_DISPATCH(multiplier_of)(type); }

}  // namespace supple::cpu
#endif
