// What only the model can see: which work reaches AMX, and how often the shapes are loaded.

#include "cpu/amx/model.hpp"

#include "cpu/matrix/sliding.hpp"
#include "cpu/matrix/tile.hpp"
#include "cpu/quantized/integer_tile.hpp"

namespace supple::testing {
namespace {

class Amx : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!cpu::Tiles::chosen().has_pairs) GTEST_SKIP() << "the tile also needs AVX-512 with bfloat16";
    model_ = {};
  }

  /// Of zeros, by a whole panel.
  void multiply_pairs(int64_t rows, int64_t words) {
    cpu::Tiles::chosen().multiply(
        {.a = {rows, words, {zeros_.data(), words}},
         .b = {reinterpret_cast<const std::byte*>(zeros_.data()), 64, 1, cpu::bfloat16_pairs},
         .columns = 64,
         .c = {results_.data(), 64}});
  }

  AmxModel& model_ = AmxModel::of_thread();
  std::vector<float> zeros_ = std::vector<float>(1 << 14);
  std::vector<float> results_ = zeros_;
};

TEST_F(Amx, TakesNoProductOfFewRowsOrLittleDepth) {
  multiply_pairs(1, 64);
  multiply_pairs(64, 2);
  EXPECT_EQ(model_.counts.products, 0);
  multiply_pairs(48, 64);
  EXPECT_EQ(model_.counts.products, 3 * 4 * 4);
}

TEST_F(Amx, LoadsShapesOnlyWhenOthersAreLoaded) {
  multiply_pairs(32, 16);
  multiply_pairs(17, 40);
  EXPECT_EQ(model_.counts.shape_loads, 1);
  model_.load_shapes({.palette = 1, .bytes = {8}, .rows = {2}});
  multiply_pairs(32, 16);
  EXPECT_EQ(model_.counts.shape_loads, 3);
}

TEST_F(Amx, TakesProductsOfBytes) {
  alignas(64) std::int32_t sums[32 * 64] = {};
  cpu::IntegerTiles::chosen().multiply({.a = {reinterpret_cast<const std::uint8_t*>(zeros_.data()), 64},
                                        .rows = 32,
                                        .words = 16,
                                        .b = reinterpret_cast<const std::byte*>(zeros_.data()),
                                        .columns = 64,
                                        .column_sums = sums,
                                        .sums = sums});
  EXPECT_EQ(model_.counts.products, 2 * 4);
}

TEST_F(Amx, TakesConvolutions) {
  const Windows windows{same(8, 3), same(8, 3)};
  const Sizes sizes{64, 32, 3, 3}, strides = dense_strides(sizes);
  Weight weight = weight_of(std::vector<float>(count_of(sizes) / 2));
  math::Conv conv{1, 1, 32, 64, array(windows), address(zeros_.data())};
  conv.input.type = DataType::bfloat16;
  conv.weights = {&weight, 0, array(sizes), array(strides), DataType::bfloat16};
  conv.output = address(results_.data());
  Rig(1).run(conv);
  EXPECT_EQ(model_.counts.products, 4 * 4 * 9);
}

}  // namespace
}  // namespace supple::testing
