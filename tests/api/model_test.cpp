#include <gtest/gtest.h>

#include <thread>

#include "api/models.hpp"

namespace supple::testing {
namespace {

GraphWriter sum() {
  GraphWriter graph;
  graph.input("a", DataType::float32, {-1}).input("b", DataType::float32, {-1});
  return graph.node("Add", {"a", "b"}, "y").output("y");
}

std::vector<float> add(const Model& model, const std::vector<float>& a, const std::vector<float>& b) {
  const NamedTensors outputs =
      model.run({{"a", Tensor::view(a, {std::ssize(a)})}, {"b", Tensor::view(b, {std::ssize(b)})}});
  const std::span<float> y = outputs["y"].values<float>();
  return {y.begin(), y.end()};
}

TEST(Model, AFailedGuardLowersOneMoreVariantAndSaysSo) {
  std::vector<std::string> messages;
  const Model model = sum().load({.log = [&](std::string_view text) { messages.emplace_back(text); }});
  EXPECT_EQ(add(model, {1, 2}, {10, 20}), (std::vector<float>{11, 22}));
  EXPECT_TRUE(messages.empty());
  EXPECT_EQ(add(model, {1, 2}, {10}), (std::vector<float>{11, 12}));
  EXPECT_EQ(add(model, {1}, {10, 20, 30}), (std::vector<float>{11, 21, 31}));
  EXPECT_EQ(messages, std::vector<std::string>{"lowering a variant for float32[2] float32[1]"});
}

TEST(Model, ThreadsShareVariantsAsTheyAreLowered) {
  const Model model = sum().load({.threads = 2});
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (std::size_t size = 1; size < 300; ++size) {
        const std::vector<float> b(size % 3 == 0 ? 1 : size, 2);
        ASSERT_EQ(add(model, std::vector<float>(size, 1), b), std::vector<float>(size, 3));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(model.statistics().variants_lowered, 2);
}

TEST(Tensor, ChecksItsShapeAndType) {
  const std::vector<float> values(6);
  EXPECT_THROW(Tensor::view(values, {2, 4}), InputError);
  EXPECT_THROW(Tensor(DataType::int8, {-1}), InputError);
  EXPECT_THROW(Tensor::view(values, {2, 3}).values<double>(), InputError);
  EXPECT_EQ(Tensor::view(values, {2, 3}).data(), values.data());
  EXPECT_NE(Tensor::view(values, {2, 3}).clone().data(), values.data());
}

}  // namespace
}  // namespace supple::testing
