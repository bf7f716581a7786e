#include "ops/axes.hpp"
#include "ops/families.hpp"

namespace supple::ops {
namespace {

using namespace ir;

int output_count(const Body& body) { return static_cast<int>(body.declared_outputs.size()); }

void require_tensors(std::span<const Value> values) {
  for (const Value x : values)
    require<ModelError>(x.opaque() || !is_container(x.type()), "only tensors can be scanned, not a {}",
                        x.type());
}

Dim truth(Value condition) {
  require<ModelError>(condition.opaque() || condition.type() == DataType::boolean,
                      "a condition must be bool, not {}", condition.type());
  const Dim value = condition.module().read_scalar(condition);
  return condition.opaque() ? not_equal(value, 0) : value;
}

Expansion if_operator(Attributes& attributes) {
  const Body* then_branch = attributes.get<const Body*>("then_branch");
  const Body* else_branch = attributes.get<const Body*>("else_branch");
  for (const Body* body : {then_branch, else_branch}) require_counts(*body, 0, attributes.output_count());
  return [=](const Call& call) {
    return branch(
        call.module, truth(call[0]),
        {[&] { return call.expand(*else_branch, {}); }, [&] { return call.expand(*then_branch, {}); }});
  };
}

Expansion loop_operator(Attributes& attributes) {
  const Body* body = attributes.get<const Body*>("body");
  const int states = std::max(attributes.input_count() - 2, 0);
  require_counts(*body, 2 + states, 1 + std::max(attributes.output_count(), states));
  return [=](const Call& call) {
    Module& module = call.module;
    const Value start = call[1];
    Dim trips = call[0] ? module.read_scalar(call[0]) : INT64_MAX;
    if (start) trips = select(truth(start), trips, 0);
    const Values initial(call.inputs.end() - states, call.inputs.end());
    for (const Value state : initial) require<ModelError>(static_cast<bool>(state), "a state is missing");
    const auto trip = [&](Value number, Values inputs) {
      // The body runs only while the condition holds; with no condition to start from, its own is ignored.
      const Value holds = reshape(scalar(module, DataType::boolean, 1), Shape(start ? start.rank() : 0, 1));
      inputs.insert(inputs.begin(),
                    {reshape(number, Shape(body->declared_inputs[0].shape.size(), 1)), holds});
      const Values outputs = call.expand(*body, inputs);
      const auto elements = outputs.begin() + 1 + states;
      require_tensors({elements, outputs.end()});
      return Trip{{outputs.begin() + 1, elements}, {elements, outputs.end()}, start ? truth(outputs[0]) : 1};
    };
    return loop(module, trips, initial, trip, std::span(body->declared_outputs).subspan(1 + states), body);
  };
}

/// Along which axis, and in which direction, a sequence of a Scan runs.
struct Course {
  int64_t axis = 0;
  bool backwards = false;

  Value oriented(Value x) const { return backwards ? slice(x, 0, x.size(0) - 1, x.size(0), -1) : x; }
};

std::vector<Course> courses(Attributes& attributes, const char* axes_name, const char* directions_name,
                            int count) {
  const auto axes = attributes.integers(axes_name).value_or(std::vector<int64_t>(count));
  const auto directions = attributes.integers(directions_name).value_or(std::vector<int64_t>(count));
  require<ModelError>(std::ssize(axes) == count && std::ssize(directions) == count,
                      "{} and {} need {} entries each", axes_name, directions_name, count);
  std::vector<Course> result;
  for (int i = 0; i < count; ++i) result.push_back({axes[i], directions[i] != 0});
  return result;
}

struct Scan {
  const Body* body = nullptr;
  int states = 0;
  std::vector<Course> inputs;
  std::vector<Course> outputs;

  /// Scans the first `length` elements, or all of them.
  Values run(const Call& call, const Values& arguments, std::optional<Dim> length = std::nullopt) const {
    Values sequences;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Value x = arguments[states + i];
      x = move_axis(x, resolve_axis(inputs[i].axis, x.rank()), 0);
      if (length) x = slice(x, 0, 0, *length);
      sequences.push_back(inputs[i].oriented(x));
      call.module.unify(x.size(0), sequences[0].size(0), "the sequences have the lengths {} and {}",
                        {sequences[0].size(0), x.size(0)});
    }
    const auto trip = [&](Value number, Values values) {
      for (const Value sequence : sequences) values.push_back(take(sequence, number, 0));
      values = call.expand(*body, values);
      require_tensors(values);
      return Trip{{values.begin(), values.begin() + states}, {values.begin() + states, values.end()}};
    };
    Values results = loop(call.module, sequences[0].size(0), {arguments.begin(), arguments.begin() + states},
                          trip, std::span(body->declared_outputs).subspan(states), body);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].axis == 0 && !outputs[i].backwards) continue;
      Value& stack = results[states + i];
      if (stack.opaque()) throw Undecided{};
      stack = move_axis(outputs[i].oriented(stack), 0, resolve_axis(outputs[i].axis, stack.rank()));
    }
    return results;
  }

  /// Opset 8 scans each row of a batch, up to that row's length, and pads the outputs with zeros.
  Values run_batch(const Call& call) const {
    Module& module = call.module;
    const Values arguments(call.inputs.begin() + 1, call.inputs.end());
    const Value first = arguments[states];
    require<ModelError>(first.rank() >= 2, "a sequence needs axes for batch and time");
    return loop(module, first.size(0), {}, [&](Value row, const Values&) {
      Values rows;
      for (const Value argument : arguments)
        rows.push_back(take(argument, row, resolve_axis(0, argument.rank())));
      if (!call[0]) return Trip{{}, run(call, rows)};
      const Dim length = module.read_scalar(take(call[0], row, resolve_axis(0, call[0].rank())));
      for (const Value sequence : std::span(arguments).subspan(states)) {
        const Dim limit = sequence.size(resolve_axis(1, sequence.rank()));
        module.require(both(less_equal(0, length), less_equal(length, limit)),
                       "the length {} is not in [0, {}]", {length, limit});
      }
      Values results = run(call, rows, length);
      for (Value& stack : std::span(results).subspan(states)) {
        if (stack.opaque()) throw Undecided{};
        Shape rest = stack.shape();
        rest[0] = first.size(1) - stack.size(0);
        stack = concat({stack, expand(scalar(module, stack.type(), 0), rest)}, 0);
      }
      return Trip{{}, results};
    });
  }
};

Expansion scan_operator(Attributes& attributes) {
  const bool batched = attributes.opset() < 9;
  const int arguments = attributes.input_count() - (batched ? 1 : 0);
  const auto sequences = attributes.get<int64_t>("num_scan_inputs");
  require<ModelError>(0 < sequences && sequences <= arguments, "num_scan_inputs is {}, with {} inputs",
                      sequences, arguments);
  Scan scan{attributes.get<const Body*>("body"), arguments - static_cast<int>(sequences)};
  require_counts(*scan.body, arguments, std::max(attributes.output_count(), scan.states));
  scan.inputs = courses(attributes, "scan_input_axes", batched ? "directions" : "scan_input_directions",
                        static_cast<int>(sequences));
  scan.outputs = courses(attributes, "scan_output_axes", "scan_output_directions",
                         output_count(*scan.body) - scan.states);
  return [=](const Call& call) {
    for (const Value input : std::span(call.inputs).last(arguments)) {
      require<ModelError>(static_cast<bool>(input), "an input is missing");
    }
    return batched ? scan.run_batch(call) : scan.run(call, call.inputs);
  };
}

}  // namespace

void add_control_flow(Registry& ops) {
  constexpr int many = Signature::many;
  ops.add("If", {.outputs = many}, if_operator);
  ops.add("Loop", {.inputs = 0, .optional = many, .outputs = many, .containers = true}, loop_operator);
  ops.add("Scan", {.since = 8, .inputs = 0, .optional = many, .outputs = many}, scan_operator);
}

}  // namespace supple::ops
