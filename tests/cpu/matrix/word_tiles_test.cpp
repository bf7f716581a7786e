// The tiles that multiply words of bytes or of bfloat16, at each of their edges. All memory is fenced.

#include <supple/half.hpp>

#include "cpu/matrix/support.hpp"
#include "cpu/quantized/integer_tile.hpp"
#include "cpu/samples.hpp"

namespace supple::testing {
namespace {

struct Shape {
  int64_t rows, columns, words;

  int64_t width() const { return cpu::Tiles::chosen().padded(columns); }

  /// Of operands with so many numbers in a word, the right one of which is a panel.
  int64_t sum(const auto& a, const auto& b, int64_t per_word, int64_t row, int64_t column) const {
    int64_t total = 0;
    for (int64_t k = 0; k < words * per_word; ++k)
      total += a(row * words * per_word + k) * b((k / per_word * width() + column) * per_word + k % per_word);
    return total;
  }
};

template <class Check>
void for_each_shape(const Check& check) {
  for (const int64_t rows : {1, 3, 4, 15, 16, 17, 32, 33, 48, 49, 97}) {
    for (const int64_t columns : {5, 16, 31, 33, 64}) {
      for (const int64_t words : {1, 8, 16, 17, 47, 112}) {
        SCOPED_TRACE(::testing::Message() << rows << "x" << columns << "x" << words);
        ASSERT_NO_FATAL_FAILURE(check(Shape{rows, columns, words}));
      }
    }
  }
}

template <class T>
std::vector<T> random_values(int64_t count, unsigned seed, const auto& from_bits) {
  std::minstd_rand random = seeded(seed);
  std::vector<T> values(count);
  for (T& value : values) value = from_bits(static_cast<int>(random() >> 8));
  return values;
}

TEST(WordTiles, PairsOfWholeNumbersAddUpExactly) {
  const cpu::Tiles& tiles = cpu::Tiles::chosen();
  if (!tiles.has_pairs) GTEST_SKIP() << "the processor does not multiply bfloat16";
  const auto whole = [](int bits) { return static_cast<float>(bits % 31 - 15); };
  const auto half = [&](int bits) { return to_bfloat16(whole(bits)); };
  for_each_shape([&](const Shape& shape) {
    const auto [rows, columns, words] = shape;
    const Fenced a(random_values<BFloat16>(2 * rows * words, 1, half));
    const Fenced b(random_values<BFloat16>(2 * words * shape.width(), 2, half));
    const Fenced addend(random_values<float>(rows * columns, 3, whole));
    const std::vector start = random_values<float>(rows * columns, 4, whole);
    const Fenced c(start);
    tiles.multiply(
        {.a = {rows, words, {reinterpret_cast<const float*>(a.data()), words}},
         .b = {reinterpret_cast<const std::byte*>(b.data()), shape.width(), 1, cpu::bfloat16_pairs},
         .columns = columns,
         .start = {c.data(), columns},
         .addend = {addend.data(), columns},
         .scale = 2,
         .c = {c.data(), columns}});
    for (int64_t i = 0; i < rows * columns; ++i) {
      const int64_t sum =
          shape.sum([&](int64_t k) { return static_cast<int>(widen(a[k])); },
                    [&](int64_t k) { return static_cast<int>(widen(b[k])); }, 2, i / columns, i % columns);
      ASSERT_EQ(c[i], 2 * (start[i] + sum) + addend[i]) << "element " << i;
    }
  });
}

TEST(WordTiles, AnInfinityStaysInItsRowOrColumn) {
  const cpu::Tiles& tiles = cpu::Tiles::chosen();
  if (!tiles.has_pairs) GTEST_SKIP() << "the processor does not multiply bfloat16";
  constexpr int64_t rows = 20, columns = 16, words = 19;
  std::vector a(2 * rows * words, to_bfloat16(1)), b(2 * words * columns, to_bfloat16(1));
  a[2 * words] = b[2 * (10 * columns + 3)] = to_bfloat16(infinity);
  std::vector<float> c(rows * columns);
  tiles.multiply({.a = {rows, words, {reinterpret_cast<const float*>(a.data()), words}},
                  .b = {reinterpret_cast<const std::byte*>(b.data()), columns, 1, cpu::bfloat16_pairs},
                  .columns = columns,
                  .c = {c.data(), columns}});
  for (int64_t i = 0; i < rows * columns; ++i)
    ASSERT_EQ(c[i], i / columns == 1 || i % columns == 3 ? infinity : 2 * words) << "element " << i;
}

TEST(WordTiles, BytesAddUpExactly) {
  const cpu::IntegerTiles& tiles = cpu::IntegerTiles::chosen();
  if (tiles.spread != nullptr) GTEST_SKIP() << "the processor does not multiply bytes";
  const auto any = [](int bits) { return bits; };
  for_each_shape([&](const Shape& shape) {
    const auto [rows, columns, words] = shape;
    const Fenced a(random_values<std::uint8_t>(4 * rows * words, 1, any));
    const Fenced b(random_values<std::int8_t>(4 * words * shape.width(), 2, any));
    const Fenced column_sums(random_values<std::int32_t>(columns, 3, any));
    const Fenced bias(random_values<std::int32_t>(columns, 4, any));
    const Fenced<std::int32_t> sums(rows * cpu::max_panel_columns);
    tiles.multiply({{a.data(), 4 * words},
                    rows,
                    words,
                    reinterpret_cast<const std::byte*>(b.data()),
                    columns,
                    7,
                    column_sums.data(),
                    bias.data(),
                    sums.data()});
    for (int64_t i = 0; i < rows * columns; ++i) {
      const int64_t row = i / columns, column = i % columns;
      const int64_t sum =
          shape.sum([&](int64_t k) { return a[k]; }, [&](int64_t k) { return b[k]; }, 4, row, column);
      ASSERT_EQ(sums[row * cpu::max_panel_columns + column], bias[column] - 7 * column_sums[column] + sum)
          << "element " << i;
    }
  });
}

}  // namespace
}  // namespace supple::testing
