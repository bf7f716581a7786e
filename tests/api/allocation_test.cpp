#include <gtest/gtest.h>

#include <atomic>
#include <cstring>

#include "api/heap.hpp"
#include "api/models.hpp"

namespace supple::testing {
namespace {

template <class Work>
long count_allocations(const Work& work) {
  const long before = heap.allocations;
  work();
  return heap.allocations - before;
}

/// What it takes to make a result of one tensor by hand.
long cost_of_output() {
  return count_allocations([] {
    NamedTensors outputs;
    outputs.push_back({"y", Tensor(DataType::float32, {1})});
  });
}

NamedTensors zeros(const char* name, const Tensor::Shape& shape) {
  const Tensor tensor(DataType::float32, shape);
  std::ranges::fill(tensor.values<float>(), 0);
  return {{name, tensor}};
}

GraphWriter layers() {
  GraphWriter graph;
  graph.input("x", DataType::float32, {-1, 256}).weight("w", {256, 256}, 0.01F).weight("g", {256}, 1);
  graph.node("MatMul", {"x", "w"}, "a").node("Tanh", {"a"}, "b").node("LayerNormalization", {"b", "g"}, "c");
  graph.node("Transpose", {"c"}, "d").node("MatMul", {"c", "d"}, "e").node("Softmax", {"e"}, "f");
  return graph.node("MatMul", {"f", "x"}, "y").output("y");
}

TEST(Allocation, AKnownShapeAllocatesOnlyItsOutputs) {
  const Model model = layers().load({.threads = 2});
  const std::vector<NamedTensors> inputs{zeros("x", {1, 256}), zeros("x", {300, 256}), zeros("x", {17, 256})};
  for (const NamedTensors& input : inputs)
    EXPECT_GT(count_allocations([&] { model.run(input); }), cost_of_output());
  for (const NamedTensors& input : inputs)
    EXPECT_EQ(count_allocations([&] { model.run(input); }), cost_of_output());
}

TEST(Allocation, ALoopAllocatesNothingForItsTrips) {
  GraphWriter body;
  body.input("i", DataType::int64, {})
      .input("c", DataType::boolean, {})
      .input("h", DataType::float32, {1, 8});
  body.node("MatMul", {"h", "w"}, "p").node("Softmax", {"p"}, "k").output("c").output("k");
  GraphWriter graph;
  graph.input("x", DataType::float32, {1, 8}).input("n", DataType::int64, {}).weight("w", {8, 8}, 1);
  const Model model = graph.node("Loop", {"n", "", "x"}, "y", body.as_attribute("body")).output("y").load();

  std::vector<std::int64_t> trips{2};
  NamedTensors inputs = zeros("x", {1, 8});
  inputs.push_back({"n", Tensor::view(trips, {})});
  model.run(inputs);
  trips[0] = 1000;
  EXPECT_EQ(count_allocations([&] { model.run(inputs); }), cost_of_output());
}

TEST(Allocation, CarriedStateAllocatesNothing) {
  GraphWriter graph;
  graph.input("x", DataType::float32, {4}).input("s", DataType::float32, {4});
  graph.node("Add", {"x", "s"}, "t").node("Neg", {"t"}, "y").output("y").output("t");
  Context context = graph.load().context({.carry = {{"t", "s"}}});
  const NamedTensors inputs = zeros("x", {4});
  context.set_state("s", inputs["x"]);
  context.run(inputs);
  EXPECT_EQ(count_allocations([&] { context.run(inputs); }), cost_of_output());
}

/// The allocations of a second run on four zeros.
long cost_of_known_shape(const Model& model) {
  const NamedTensors inputs = zeros("x", {4});
  model.run(inputs);
  return count_allocations([&] { model.run(inputs); });
}

TEST(Allocation, ANativeOperatorAllocatesNothing) {
  int launches = 0;
  const auto copy = [&](Call call) {
    const supple_call& block = call.block();
    std::memcpy(block.outputs[0].data, block.inputs[0].data, block.inputs[0].bytes);
    ++launches;
  };
  const auto like_input = [](Shapes& rule) { rule.set_exact(0, DataType::float32, rule.input_shape(0)); };
  GraphWriter graph;
  graph.input("x", DataType::float32, {-1}).node("local::Copy", {"x"}, "a").node("local::Copy", {"a"}, "y");
  const Operator op{.run = copy, .shapes = like_input, .inline_inputs = {0}};
  EXPECT_EQ(cost_of_known_shape(graph.output("y").load({.operators = {{"local::Copy", op}}})),
            cost_of_output());
  EXPECT_EQ(launches, 4);
}

TEST(Allocation, AConditionAllocatesNothing) {
  int calls = 0;
  const Condition is_long = [&](Call call) { return ++calls, call.block().inputs[0].shape[0] > 2; };
  GraphWriter graph;
  graph.input("x", DataType::float32, {-1});
  graph.node("ai.supple::Condition", {"x", "x"}, "answer",
             GraphWriter::text("function", "is_long") + GraphWriter::integers("reads", {0, 1}));
  graph.node("CastLike", {"answer", "x"}, "step").node("Add", {"x", "step"}, "y").output("y");
  EXPECT_EQ(cost_of_known_shape(graph.load({.conditions = {{"is_long", is_long}}})), cost_of_output());
  EXPECT_EQ(calls, 2);
}

TEST(Allocation, TheFloatStatusAllocatesNothing) {
  GraphWriter graph;
  graph.input("x", DataType::float32, {-1}).node("Softmax", {"x"}, "a").node("Exp", {"a"}, "y").output("y");
  EXPECT_EQ(cost_of_known_shape(graph.load({.check_floats = true})), cost_of_output());
}

/// Counts the bytes that are out, and can be told to fail.
class Ledger final : public std::pmr::memory_resource {
 public:
  std::atomic<std::int64_t> bytes{0};
  std::atomic<int> grants_left{1 << 30};

 private:
  void* do_allocate(std::size_t size, std::size_t alignment) override {
    if (grants_left-- <= 0) throw std::bad_alloc();
    bytes += static_cast<std::int64_t>(size);
    return std::pmr::new_delete_resource()->allocate(size, alignment);
  }
  void do_deallocate(void* block, std::size_t size, std::size_t alignment) override {
    bytes -= static_cast<std::int64_t>(size);
    std::pmr::new_delete_resource()->deallocate(block, size, alignment);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

TEST(Allocation, AnInflatedWorkspaceShrinksAndAllIsReturned) {
  Ledger ledger;
  {
    const Model model = layers().load({.allocator = &ledger});
    const NamedTensors small = zeros("x", {2, 256});
    model.run(small);
    const std::int64_t usual = ledger.bytes;
    model.run(zeros("x", {3000, 256}));
    EXPECT_GT(ledger.bytes, usual + (3000 << 10));
    for (int i = 0; i < 600; ++i) model.run(small);
    EXPECT_EQ(ledger.bytes, usual);
  }
  EXPECT_EQ(ledger.bytes, 0);
}

TEST(Allocation, EachFailureIsAnErrorThatLeaksNothing) {
  Ledger ledger;
  const NamedTensors input = zeros("x", {5, 256});
  int failures = 0;
  for (bool finished = false; !finished;) {
    ledger.grants_left = failures;
    try {
      layers().load({.allocator = &ledger}).run(input);
      finished = true;
    } catch (const RunError&) {
      ++failures;
    }
    ASSERT_EQ(ledger.bytes, 0);
  }
  EXPECT_GE(failures, 3);
}

}  // namespace
}  // namespace supple::testing
