// The loop that AMX products of both types share. Include this once, for the AVX-512 target.

#include <cstring>
#include <utility>

#include "cpu/amx/instructions.hpp"
#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

/// Some rows and one panel, whose depth is counted in words.
struct Operands {
  Rows<const std::byte> a;
  int64_t rows = 0;
  int64_t words = 0;
  const std::byte* b = nullptr;
  /// See `Strip`.
  const std::byte* upcoming = nullptr;
  int64_t upcoming_bytes = 0;
};

/// Two registers of rows by two of columns load one register for each product, which is as few as eight
/// registers allow. Their four independent sums also cover a product's latency.
inline constexpr int64_t band_rows = 2 * amx::side;

/// Calls `visit` with each number below `count`, as a constant.
template <int count, class Visit>
HWY_INLINE void unrolled(const Visit& visit) {
  if constexpr (count > 0) {
    unrolled<count - 1>(visit);
    visit(std::integral_constant<int, count - 1>());
  }
}

/// Multiplies a panel of so many `vectors` by one band of rows after another.
template <DataType type, int vectors>
class Bands {
 public:
  HWY_INLINE explicit Bands(const Operands& operands)
      : operands_(operands),
        height_(std::min(operands.rows, amx::side)),
        rest_(operands.words % amx::side),
        lines_per_step_(divide_up(operands.upcoming_bytes,
                                  amx::row_bytes * divide_up(operands.rows, band_rows) * steps())) {
    // Loading shapes stalls the unit, and other libraries may have loaded theirs since the last strip.
    const amx::Shapes wanted = amx::Shapes::of_height(height_);
    amx::Shapes loaded;
    amx::store_shapes(loaded);
    if (std::memcmp(&loaded, &wanted, sizeof wanted) != 0) amx::load_shapes(wanted);
    if (rest_ == 0) return;
    std::memcpy(rest_of_b_, operands.b + (operands.words - rest_) * b_stride, rest_ * b_stride);
    std::memset(rest_of_b_ + rest_ * b_stride, 0, (amx::side - rest_) * b_stride);
  }

  /// Of a whole band.
  HWY_INLINE int64_t steps() const { return divide_up(operands_.words, amx::side) * divide_up(vectors, 2); }

  /// Where the register starts that serves the rows from `row` on. The last one moves back over rows that are
  /// done already, so that it reads none past the end.
  HWY_INLINE int64_t start_of(int64_t row) const { return std::min(row, operands_.rows - height_); }

  /// Stores the band at `row` in `sums`, whose rows have `max_panel_columns` words and begin with
  /// `start_of(row)`. Each starts from the words of `start`, if any. `meanwhile` is called after each step,
  /// for work that the vector units can do during the products.
  template <class Meanwhile>
  HWY_INLINE void multiply(int64_t row, const void* start, void* sums, const Meanwhile& meanwhile) {
    const Band band{start_of(row), start_of(row + amx::side) - start_of(row),
                    static_cast<const std::byte*>(start), static_cast<std::byte*>(sums)};
    if (rest_ != 0) copy_rest_of_a({band.first, band.first + band.apart + height_});
    if (band.apart == 0) return multiply_block<1, vectors>(band, 0, meanwhile);
    multiply_block<2, std::min(vectors, 2)>(band, 0, meanwhile);
    if constexpr (vectors > 2) multiply_block<2, vectors - 2>(band, 2 * amx::row_bytes, meanwhile);
  }

 private:
  static constexpr int64_t b_stride = vectors * amx::row_bytes;
  static constexpr int64_t sum_stride = 4 * max_panel_columns;
  /// A deeper panel cannot stay in the first-level cache, and would only push the band out of it.
  static constexpr int64_t most_words_kept = 96;

  struct Band {
    int64_t first;
    int64_t apart;  ///< The rows from its first register to its second; 0 if it has only one.
    const std::byte* start;
    std::byte* sums;
  };

  HWY_INLINE void copy_rest_of_a(Range rows) {
    const hn::ScalableTag<std::uint8_t> tag;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const auto* rest =
          reinterpret_cast<const std::uint8_t*>(operands_.a.from(row, 4 * (operands_.words - rest_)).data);
      hn::Store(load_some(tag, rest, 4 * rest_), tag,
                reinterpret_cast<std::uint8_t*>(rest_of_a_) + (row - rows.begin) * amx::row_bytes);
    }
  }

  /// The processor does not rename these registers, so each is loaded only just before its first product.
  template <int tall, int wide>
  static HWY_INLINE void add_step(Rows<const std::byte> a, int64_t apart, const std::byte* b,
                                  bool in_passing) {
    unrolled<wide>([&](auto column) HWY_ATTR {
      constexpr int right = amx::first_right + column % 2;
      in_passing ? amx::load_in_passing<right>(b + column * amx::row_bytes, b_stride)
                 : amx::load<right>(b + column * amx::row_bytes, b_stride);
      unrolled<tall>([&](auto row) HWY_ATTR {
        constexpr int left = amx::first_left + row;
        if (column == 0) amx::load<left>(a.data + row * apart * a.stride, a.stride);
        amx::add_products<type, amx::first_sums + decltype(column)::value * tall + row, left, right>();
      });
    });
  }

  /// So many registers of rows and of columns, which start `offset` bytes into each row.
  template <int tall, int wide, class Meanwhile>
  HWY_INLINE void multiply_block(const Band& band, int64_t offset, const Meanwhile& meanwhile) {
    unrolled<tall * wide>([&](auto index) HWY_ATTR {
      if (band.start == nullptr) return amx::clear<amx::first_sums + index>();
      amx::load<amx::first_sums + index>(band.start + offset + index / tall * amx::row_bytes, 0);
    });
    const Rows<const std::byte> a = operands_.a.from(band.first, 0);
    const std::byte* b = operands_.b + offset;
    const int64_t words = operands_.words;
    for (int64_t word = 0; word + amx::side <= words; word += amx::side) {
      add_step<tall, wide>({a.data + 4 * word, a.stride}, band.apart, b + word * b_stride,
                           words > most_words_kept);
      prefetch(lines_per_step_ * divide_up(wide, 2));
      meanwhile();
    }
    if (rest_ != 0)
      add_step<tall, wide>({rest_of_a_, amx::row_bytes}, band.apart, rest_of_b_ + offset, false);
    unrolled<tall * wide>([&](auto index) HWY_ATTR {
      amx::store<amx::first_sums + index>(
          band.sums + index % tall * band.apart * sum_stride + offset + index / tall * amx::row_bytes,
          sum_stride);
    });
  }

  HWY_INLINE void prefetch(int64_t lines) {
    const int64_t end = std::min(fetched_ + lines * amx::row_bytes, operands_.upcoming_bytes);
    for (int64_t next = std::exchange(fetched_, end); next < end; next += amx::row_bytes)
      __builtin_prefetch(operands_.upcoming + next, 0, 2);
  }

  // The words past the last whole step, filled up with zeros on both sides: zero times NaN is not zero.
  alignas(amx::row_bytes) std::byte rest_of_a_[band_rows * amx::row_bytes];
  alignas(amx::row_bytes) std::byte rest_of_b_[amx::side * b_stride];
  Operands operands_;
  int64_t height_;
  int64_t rest_;
  int64_t lines_per_step_;
  int64_t fetched_ = 0;
};

}  // namespace
}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
