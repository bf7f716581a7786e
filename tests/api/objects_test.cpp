#include <gtest/gtest.h>

#include "api/models.hpp"

namespace supple::testing {
namespace {

using Words = std::vector<std::string>;

Words words_of(const Tensor& tensor) {
  const std::span values = tensor.values<String>();
  return Words(values.begin(), values.end());
}

TEST(Objects, OutputsOutliveTheInputsAndTheModel) {
  GraphWriter graph;
  graph.input("x", DataType::string, {-1}).node("SequenceConstruct", {"x", "x"}, "y").output("y");
  const std::vector items = items_of(graph.load().run({{"x", make_strings(Words{"one", ""}, {2})}})["y"]);
  ASSERT_EQ(items.size(), 2);
  EXPECT_NE(items[0].data(), items[1].data());
  EXPECT_EQ(words_of(items[1]), (Words{"one", ""}));
}

TEST(Objects, ACustomOperatorMakesStrings) {
  const auto shout = [](Call call) {
    Words words = words_of(call.input(0));
    for (std::string& word : words) word += '!';
    const Tensor kept = keep_for_run(make_strings(words, call.input(0).shape()));
    std::ranges::copy(kept.values<String>(),
                      call.set_output(0, kept.type(), kept.shape()).values<String>().begin());
  };
  GraphWriter graph;
  graph.input("x", DataType::string, {-1}).node("local::Shout", {"x"}, "y").output("y");
  const Model model = graph.load({.operators = {{"local::Shout", Operator{.run = shout}}}});
  EXPECT_EQ(words_of(model.run({{"x", make_strings(Words{"a", "b"}, {2})}})["y"]), (Words{"a!", "b!"}));
  EXPECT_THROW(keep_for_run(Tensor(DataType::string, {1})), RunError);
}

TEST(Objects, AreCheckedAsTheyAreMade) {
  const Tensor words(DataType::string, {2});
  EXPECT_EQ(words_of(words), Words(2));
  EXPECT_THROW(make_strings(Words(3), {2}), InputError);
  EXPECT_THROW(make_sequence({words, Tensor(DataType::int64, {2})}), InputError);
  EXPECT_THROW(make_sequence({Tensor()}), InputError);
  EXPECT_THROW(make_map(words, Tensor(DataType::float32, {3})), InputError);
  EXPECT_THROW(items_of(words), InputError);
  EXPECT_THROW(items_of(Tensor(DataType::sequence, {1})), InputError);
}

}  // namespace
}  // namespace supple::testing
