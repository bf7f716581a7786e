#include "cpu/matrix/sliding.hpp"
#include "cpu/samples.hpp"
#include "math/quantized.hpp"

namespace supple::testing {
namespace {

constexpr int input_zero_point = 121;

std::vector<std::uint8_t> random_bytes(int64_t count, unsigned seed) {
  std::minstd_rand random = seeded(seed);
  std::vector<std::uint8_t> bytes(count);
  for (std::uint8_t& byte : bytes) byte = random() >> 8;
  return bytes;
}

template <class T>
Weight weight_with(const std::vector<T>& values) {
  const int64_t bytes = std::ssize(values) * int64_t{sizeof(T)};
  const Memory memory = Allocator().allocate(bytes);
  std::memcpy(memory.get(), values.data(), bytes);
  return {memory, bytes, Allocator()};
}

/// The channels are those of one group. With no windows, it is a product of `batch` rows.
void check(int64_t batch, int64_t groups, int64_t inputs, int64_t outputs, const Windows& windows = {}) {
  SCOPED_TRACE(::testing::Message() << batch << " of " << groups << " groups of " << inputs << " to "
                                    << outputs);
  const int64_t rows = batch * count_of(windows, &math::Window::output), columns = groups * outputs;
  const int64_t taps = count_of(windows, &math::Window::size), channels = groups * inputs;
  const Fenced input(random_bytes(batch * count_of(windows, &math::Window::input) * channels, 1));
  const std::vector steps = random_bytes(columns * inputs * taps, 2);
  std::vector<std::int32_t> zero_points(columns);
  for (int64_t column = 0; column < columns; ++column) zero_points[column] = column % 5 - 2;

  std::vector<std::int32_t> expected(rows * columns);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Reach at = reach(windows, row, tap);
      for (int64_t column = 0; column < columns && at.inside; ++column) {
        for (int64_t k = 0; k < inputs; ++k) {
          expected[row * columns + column] +=
              (input[at.input * channels + column / outputs * inputs + k] - input_zero_point) *
              (static_cast<std::int8_t>(steps[(column * inputs + k) * taps + tap]) - zero_points[column]);
        }
      }
    }
  }

  Sizes sizes{columns, inputs};
  for (const math::Window& axis : windows) sizes.push_back(axis.size);
  const Sizes strides = dense_strides(sizes), per_column{columns, 1}, adjacent{1, 1};
  for_each_target([&] {
    Weight step_weight = weight_with(steps), zero_weight = weight_with(zero_points);
    const math::IntegerProduct::Part part{
        .steps = {&step_weight, 0, array(sizes), array(strides), DataType::int8},
        .zero_points = {&zero_weight, 0, array(per_column), array(adjacent), DataType::int32}};
    const Fenced<std::int32_t> sums(rows * columns);
    math::IntegerProduct product{{rows, columns, channels, input.place(), {&part, 1}}, input_zero_point};
    product.input.type = DataType::uint8;
    product.output = sums.place();
    product.output.type = DataType::int32;
    product.groups = groups;
    product.windows = array(windows);
    Rig().run(product);
    ASSERT_TRUE(sums.values() == expected);
  });
}

TEST(IntegerProduct, MatricesAreExact) {
  for (const int64_t rows : {1, 5, 20, 67}) {
    for (const int64_t depth : {3, 64, 147}) check(rows, 1, depth, 83);
  }
  check(1100, 1, 100, 70);
  check(50, 1, 3100, 130);
}

TEST(IntegerProduct, ConvolutionsAreExact) {
  check(1, 1, 3, 20, {same(40, 7, 2), same(35, 7, 2)});
  check(2, 1, 64, 70, {same(14, 3), same(13, 3)});
  check(1, 3, 40, 20, {same(9, 1), same(8, 1)});
  std::minstd_rand random(3);
  for (int round = 0; round < 20; ++round) {
    const int64_t inputs = 1 + random() % 40, outputs = 1 + random() % 40;
    check(2, 1 + round % 3, inputs, outputs, random_windows(random));
  }
}

}  // namespace
}  // namespace supple::testing
