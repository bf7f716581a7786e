// `operator new` fails at each of its calls in turn: just that once, or from then on.

#include <gtest/gtest.h>

#include <array>
#include <cstring>

#include "api/heap.hpp"
#include "api/models.hpp"

namespace supple::testing {
namespace {

class Exhaustion : public ::testing::TestWithParam<long> {
 protected:
  enum class Outcome : std::uint8_t { undisturbed, survived, failed };

  template <class Work>
  static Outcome refusing(long number, const Work& work) {
    heap.first_refused = heap.allocations + number;
    heap.end_refused = heap.first_refused + GetParam();
    Outcome outcome = Outcome::failed;
    try {
      work();
      outcome = heap.allocations > heap.first_refused ? Outcome::survived : Outcome::undisturbed;
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    } catch (const RunError&) {        // NOLINT(bugprone-empty-catch)
    }
    heap.end_refused = 0;
    return outcome;
  }
};

/// A product, a loop, a size that depends on data, and a state of each kind.
std::string model_file() {
  GraphWriter body;
  body.input("i", DataType::int64, {})
      .input("c", DataType::boolean, {})
      .input("h", DataType::float32, {-1, 8});
  body.node("Softmax", {"h"}, "k").output("c").output("k");
  GraphWriter graph;
  graph.input("x", DataType::float32, {-1, 8}).input("n", DataType::int64, {}).weight("w", {8, 8}, 0.5F);
  graph.input("past", DataType::float32, {-1, 8}).input("sum", DataType::float32, {-1, 8});
  graph.node("MatMul", {"x", "w"}, "p").node("Loop", {"n", "", "p"}, "q", body.as_attribute("body"));
  graph.node("Concat", {"past", "q"}, "present", GraphWriter::integer("axis", 0));
  graph.node("Add", {"sum", "q"}, "total").node("NonZero", {"total"}, "places");
  return graph.output("present").output("total").output("places").file();
}

Model load(const std::string& file) { return Model::load(std::as_bytes(std::span(file)), {.threads = 1}); }

Tensor ones(std::int64_t rows) {
  Tensor tensor(DataType::float32, {rows, 8});
  std::ranges::fill(tensor.values<float>(), 1);
  return tensor;
}

bool same(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && std::memcmp(a.data(), b.data(), a.size_in_bytes()) == 0;
}

constexpr std::array<std::int64_t, 1> trips{2};

TEST_P(Exhaustion, ALoadFailsWithoutALeakOrGivesAWorkingModel) {
  const std::string file = model_file();
  const NamedTensors inputs{
      {"x", ones(3)}, {"n", Tensor::view(trips, {})}, {"past", ones(1)}, {"sum", ones(3)}};
  const Tensor expected = load(file).run(inputs)["total"];
  const long blocks = heap.blocks;
  long number = 0;
  for (Outcome outcome = Outcome::failed; outcome != Outcome::undisturbed; ++number) {
    std::optional<Model> model;
    outcome = refusing(number, [&] { model = load(file); });
    ASSERT_TRUE(!model || same(model->run(inputs)["total"], expected)) << number;
    model.reset();
    ASSERT_EQ(heap.blocks, blocks) << number;
  }
  EXPECT_GT(number, 100);
}

TEST_P(Exhaustion, ARunThatFailsLeavesTheModelAndItsStateAsTheyWere) {
  const std::string file = model_file();
  const NamedTensors inputs{{"x", ones(3)}, {"n", Tensor::view(trips, {})}};
  const auto start = [&] {  // The sum broadcasts at first, which takes a variant of its own.
    Context context = load(file).context({.carry = {{"present", "past"}, {"total", "sum"}}});
    context.set_state("past", ones(1));
    context.set_state("sum", ones(1));
    return context;
  };
  Context expected = start();
  for (int step = 0; step < 2; ++step) expected.run(inputs);
  const long blocks = heap.blocks;
  long number = 0;
  for (Outcome outcome = Outcome::failed; outcome != Outcome::undisturbed; ++number) {
    ASSERT_EQ(heap.blocks, blocks) << number;
    Context context = start();
    int step = 0;
    outcome = refusing(number, [&] {
      for (; step < 2; ++step) context.run(inputs);
    });
    for (; step < 2; ++step) context.run(inputs);
    for (const char* name : {"past", "sum"})
      ASSERT_TRUE(same(context.state(name), expected.state(name))) << name << " after " << number;
  }
  EXPECT_GT(number, 100);
}

INSTANTIATE_TEST_SUITE_P(Refusals, Exhaustion, ::testing::Values(1, 1 << 30));

}  // namespace
}  // namespace supple::testing
