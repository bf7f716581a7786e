#include <gtest/gtest.h>

#include <bit>

#include <supple/error.hpp>

#include "cpu/samples.hpp"
#include "cpu/tape.hpp"
#include "cpu/targets.hpp"
#include "math/kernels.hpp"

namespace supple::testing {
namespace {

using enum DataType;
using enum math::Formula;
using Instructions = std::vector<math::Instruction>;

math::Instruction constant(float value) {
  return {Constant, float32, {}, std::bit_cast<std::uint32_t>(value)};
}

TEST(Map, FollowsAnyLayouts) {
  // where(x < y, x * 2, float(z) + 1) - y
  const std::vector types{float32, float32, int16};
  const Instructions instructions{{Less, boolean, {0, 1}},     constant(2),           {Mul, float32, {0, 4}},
                                  {Cast, float32, {2}},        constant(1),           {Add, float32, {6, 7}},
                                  {Where, float32, {3, 5, 8}}, {Sub, float32, {9, 1}}};
  Random random;
  for_each_target([&] {
    Rig rig;
    for (int trial = 0; trial < 200; ++trial) {
      const Sizes sizes = random.sizes(trial % 10 == 0 ? 200000 : 10000);
      const Layout layouts[] = {random.layout(sizes), random.layout(sizes), random.layout(sizes)};
      const Fenced x(random.values<float>(layouts[0].span, -1, 1));
      const Fenced y(random.values<float>(layouts[1].span, -1, 1));
      const Fenced z(random.values<std::int16_t>(layouts[2].span, -999, 999));
      const Fenced<float> output(product(sizes));
      const std::vector<math::Operand> inputs{{x.place(layouts[0].origin), array(layouts[0].strides)},
                                              {y.place(layouts[1].origin), array(layouts[1].strides)},
                                              {z.place(layouts[2].origin), array(layouts[2].strides)}};
      rig.run(math::Map{{array(types), array(instructions)}, array(sizes), array(inputs), output.place()});
      for (int64_t i = 0; i < std::ssize(output); ++i) {
        const float a = x[layouts[0].offset_of(sizes, i)];
        const float b = y[layouts[1].offset_of(sizes, i)];
        const float c = z[layouts[2].offset_of(sizes, i)];
        if (output[i] != (a < b ? a * 2 : c + 1) - b) FAIL() << "trial " << trial << ", element " << i;
      }
    }
  });
}

TEST(Map, FillsWithAConstantOfAnyWidth) {
  const Sizes sizes{3, 701};
  for (const DataType type : {uint8, float16, float32, int64}) {
    const Instructions fill{{Constant, type, {}, 0x2121212121212121U >> (64 - 8 * size_of(type))}};
    const Fenced<std::uint8_t> output(product(sizes) * size_of(type));
    Rig().run(math::Map{{{}, array(fill)}, array(sizes), {}, output.place()});
    EXPECT_EQ(std::ranges::count(output, 0x21), std::ssize(output));
  }
}

TEST(Map, ThrowsFromAnyThread) {
  const Sizes sizes{300000};
  const Sizes strides{1};
  Sizes x(sizes[0], 1);
  Sizes output(sizes[0]);
  x.back() = 0;
  const std::vector types{int64};
  const Instructions divide{{Div, int64, {0, 0}}};
  const std::vector<math::Operand> inputs{{address(x.data()), array(strides)}};
  EXPECT_THROW(Rig().run(math::Map{
                   {array(types), array(divide)}, array(sizes), array(inputs), address(output.data())}),
               RunError);
}

TEST(CompiledTape, WorksInPlaceOnPartOfEachRow) {
  // relu(result * scale + residual), with a scale for each column.
  const std::vector types(3, float32);
  const Instructions instructions{{Mul, float32, {0, 1}}, {Add, float32, {3, 2}}, {Relu, float32, {4}}};
  Random random;
  for_each_target([&] {
    const cpu::CompiledTape tape({array(types), array(instructions)});
    for (const int64_t rows : {1, 6, 96}) {
      for (const int64_t columns : {1, 7, 64, 75, 2100}) {
        const int64_t pitch = columns + 5;
        const auto before = random.values<float>(rows * pitch, -1, 1);
        const auto scale = random.values<float>(columns, -1, 1);
        const auto residual = random.values<float>(rows * 2 * columns, -1, 1);
        std::vector<float> block = before;
        const cpu::BlockInput inputs[] = {
            {block.data(), pitch, 1}, {scale.data(), 0, 1}, {residual.data(), 2 * columns, 1}};
        tape.run(inputs, rows, columns, block.data(), pitch);
        for (int64_t i = 0; i < std::ssize(block); ++i) {
          const int64_t column = i % pitch;
          const float expected =
              column >= columns
                  ? before[i]
                  : std::max(before[i] * scale[column] + residual[i / pitch * 2 * columns + column], 0.0F);
          ASSERT_NEAR(block[i], expected, 1e-6) << rows << " by " << columns;
        }
      }
    }
  });
}

TEST(CompiledTape, KeepsEveryLiveValueOfTheLongestTape) {
  // Half of the instructions negate an input, and the others then add those up.
  constexpr int half = math::max_tape_instructions / 2;
  constexpr int count = math::max_tape_inputs;
  constexpr int64_t columns = 500;
  const std::vector types(count, int64);
  Instructions instructions;
  for (int i = 0; i < half; ++i)
    instructions.push_back({Neg, int64, {static_cast<std::uint16_t>(i % count)}});
  for (std::uint16_t i = count; i < count + half; ++i) {
    instructions.push_back({Add, int64, {i, static_cast<std::uint16_t>(i == count ? 0 : i + half - 1)}});
  }
  const Sizes data = Random().values<int64_t>(columns * count, -1e15, 1e15);
  std::vector<cpu::BlockInput> inputs;
  for (int i = 0; i < count; ++i) inputs.push_back({&data[i], 0, count});
  Sizes output(columns);
  cpu::CompiledTape({array(types), array(instructions)}).run(inputs.data(), 1, columns, output.data(), 0);
  for (int64_t column = 0; column < columns; ++column) {
    int64_t expected = data[column * count];
    for (int i = 0; i < half; ++i) expected -= data[column * count + i % count];
    ASSERT_EQ(output[column], expected);
  }
}

}  // namespace
}  // namespace supple::testing
