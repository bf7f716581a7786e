#include <gtest/gtest.h>

#include <stdexcept>
#include <thread>

#include "api/models.hpp"

namespace supple::testing {
namespace {

using Floats = std::vector<float>;

Floats to_vector(const Tensor& tensor) {
  const std::span values = tensor.values<float>();
  return {values.begin(), values.end()};
}

/// `y` for the vector `x`, from a model or a context.
Floats run(auto&& runner, const Floats& x) {
  return to_vector(runner.run({{"x", Tensor::view(x, {std::ssize(x)})}})["y"]);
}

/// What the `Failure` that `work` must throw says.
template <class Failure>
std::string message_of(const auto& work) {
  try {
    work();
  } catch (const Failure& failure) {
    return failure.what();
  }
  return "nothing was thrown";
}

/// y = -op(x)
GraphWriter negated(const std::string& op, const std::string& attributes = "") {
  GraphWriter graph;
  graph.input("x", DataType::float32, {-1}).node(op, {"x"}, "v", attributes);
  return graph.node("Neg", {"v"}, "y").output("y");
}

Model with_operator(const Operator& op) {
  return negated("local::Op").load({.operators = {{"local::Op", op}}});
}

void like_input(Shapes& rule) { rule.set_exact(0, DataType::float32, rule.input_shape(0)); }

void add_one(Call call) {
  std::ranges::transform(call.input(0).values<float>(), call.output(0).values<float>().begin(),
                         [](float x) { return x + 1; });
}

TEST(CustomOperator, AShapeRuleRunsOnceForAllSizes) {
  int rule_calls = 0;
  const auto shapes = [&](Shapes& rule) {
    ++rule_calls;
    const Shapes::Size size = rule.input_shape(0)[0];
    rule.require(rule.compute(Shapes::Operation::less, rule.constant(0), size), "it needs a value");
    rule.set_exact(0, DataType::float32, {size - rule.constant(1)});
  };
  const auto differences = [](Call call) {
    const std::span x = call.input(0).values<float>();
    const std::span y = call.output(0).values<float>();
    for (std::size_t i = 0; i < y.size(); ++i) y[i] = x[i + 1] - x[i];
  };
  const Model model = with_operator({.run = differences, .shapes = shapes});
  EXPECT_EQ(run(model, {1, 4, 9}), (Floats{-3, -5}));
  EXPECT_EQ(run(model, {1}), Floats());
  EXPECT_EQ(rule_calls, 1);
  EXPECT_EQ(message_of<RunError>([&] { run(model, {}); }), "local::Op \"v\": it needs a value");
}

TEST(CustomOperator, WithoutARuleItSetsItsOutputAndReadsItsAttributes) {
  const auto pick = [](Call call) {
    const auto& places = std::get<std::vector<std::int64_t>>(call.node().attributes.at("places"));
    const std::span x = call.input(0).values<float>();
    const Tensor y = call.set_output(0, DataType::float32, {std::ssize(places)});
    std::ranges::transform(places, y.values<float>().begin(), [&](std::int64_t place) { return x[place]; });
  };
  const GraphWriter graph = negated("local::Pick", GraphWriter::integers("places", {2, 0}));
  EXPECT_EQ(run(graph.load({.operators = {{"local::Pick", {.run = pick}}}}), {5, 6, 7}), (Floats{-7, -5}));
}

TEST(CustomOperator, AnExceptionOrAWrongIndexIsARunErrorThatNamesTheNode) {
  const auto fussy = [](Call call) {
    const float x = call.input(0).values<float>()[0];
    if (x == 1) throw std::domain_error("not that one");
    if (x == 2) call.input(1);
    add_one(call);
  };
  const Model model = with_operator({.run = fussy, .shapes = like_input});
  EXPECT_EQ(message_of<RunError>([&] { run(model, {1}); }), "local::Op \"v\": not that one");
  EXPECT_TRUE(
      message_of<RunError>([&] { run(model, {2}); }).starts_with("local::Op \"v\": there is no input 1"));
  EXPECT_EQ(run(model, {3}), Floats{-4});
}

TEST(BlockingOperator, SignalsItsResultOrItsFailureFromAnotherThread) {
  std::jthread worker;
  const auto start = [&](Call call) {
    worker = std::jthread([call] {
      if (call.input(0).size() == 0) return call.signal("there is nothing to do");
      add_one(call);
      call.signal();
    });
  };
  const Model model = with_operator({.run = start, .shapes = like_input, .blocking = true});
  EXPECT_EQ(message_of<RunError>([&] { run(model, {}); }), "local::Op \"v\": there is nothing to do");
  EXPECT_EQ(run(model, {1, 2}), (Floats{-2, -3}));
}

TEST(BlockingOperator, KeepsItsBuffersPastItsTimeoutAndItsModel) {
  std::optional<Call> late;
  const auto start = [&](Call call) { late = call; };
  {
    const Model model =
        with_operator({.run = start, .shapes = like_input, .blocking = true, .timeout = 0.01});
    EXPECT_THROW(run(model, {7}), DeadlineError);
  }
  add_one(late.value());
  EXPECT_EQ(to_vector(late.value().output(0)), Floats{8});
  late.value().signal();
}

TEST(Conditions, SeeShapesOrValuesAsTheNodeAsks) {
  const Condition decide = [](Call call) {
    EXPECT_EQ(call.input(0).data(), nullptr);
    const float first = call.input(1).values<float>()[0];
    if (first < 0) throw std::domain_error("negative");
    return static_cast<std::int32_t>(call.input(0).shape()[0]) * static_cast<std::int32_t>(first);
  };
  GraphWriter graph;
  graph.input("x", DataType::float32, {-1});
  graph.node("ai.supple::Condition", {"x", "x"}, "answer",
             GraphWriter::text("function", "decide") + GraphWriter::integers("reads", {0, 1}));
  graph.node("CastLike", {"answer", "x"}, "y").output("y");
  EXPECT_THROW(graph.load(), UnsupportedError);

  const Model model = graph.load({.conditions = {{"decide", decide}}});
  EXPECT_EQ(run(model, {5, 0, 0}), Floats{15});
  EXPECT_EQ(message_of<RunError>([&] { run(model, {-1}); }), "ai.supple::Condition \"answer\": negative");
}

TEST(Fallback, IsAskedOnlyAboutWhatSuppleLacksAndMayDecline) {
  std::vector<std::string> asked;
  const auto fallback = [&](const NodeInfo& node) -> std::optional<Operator> {
    asked.push_back(node.domain + " " + node.op_type + " " + node.name);
    if (node.op_type != "AddOne") return std::nullopt;
    return Operator{.run = add_one, .shapes = like_input};
  };
  EXPECT_EQ(run(negated("local::AddOne").load({.fallback = fallback}), {1}), Floats{-2});
  EXPECT_THROW(negated("local::Other").load({.fallback = fallback}), UnsupportedError);
  EXPECT_EQ(asked, (std::vector<std::string>{"local AddOne v", "local Other v"}));
}

TEST(FloatStatuses, AreStickyAndClearedApart) {
  Context context = negated("Exp").load({.check_floats = true}).context();
  run(context, {1});
  EXPECT_FALSE(context.float_status());
  run(context, {100});
  run(context, {1});
  EXPECT_TRUE(context.float_status().overflow);
  EXPECT_FALSE(context.float_status().invalid);

  context.clear_float_status();
  EXPECT_FALSE(context.float_status());
  EXPECT_EQ(context.float_status(true).label, "Exp \"v\"");
  EXPECT_THROW(negated("Exp").load().float_status(), RunError);
}

TEST(FloatStatuses, AnOverflowOfFloat16IsRepaired) {
  GraphWriter graph;
  graph.input("x", DataType::float32, {-1}).weight("w", {1, 2}, 300);
  const Model model = graph.node("MatMul", {"x", "w"}, "loud")
                          .node("MatMul", {"w", "loud"}, "y")
                          .output("y")
                          .load({.precision = DataType::float16});
  EXPECT_EQ(run(model, {1000}), Floats{1.8e8F});
  EXPECT_EQ(model.repairs(), std::vector<std::string>{"loud"});
  EXPECT_FALSE(model.float_status());
}

TEST(Watch, ShowsAFusedNodesTensorsUntilItIsDestroyed) {
  const Model model = negated("Abs").load();
  std::vector<Floats> seen;
  {
    const Subscription watching = model.watch("A?s", [&](const NodeValues& values) {
      EXPECT_EQ(values.label, "Abs \"v\"");
      seen.insert(seen.end(), {to_vector(values.inputs.at(0)), to_vector(values.outputs.at(0))});
    });
    EXPECT_EQ(run(model, {-1, 2}), (Floats{-1, -2}));
  }
  run(model, {3});
  EXPECT_EQ(seen, (std::vector<Floats>{{-1, 2}, {1, 2}}));
}

}  // namespace
}  // namespace supple::testing
