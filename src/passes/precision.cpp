#include "passes/precision.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "ir/verify.hpp"
#include "passes/passes.hpp"
#include "passes/pipeline.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;
using math::Formula;

/// A smaller constant stays in a cache, so rounding it would gain nothing.
constexpr int64_t min_weight_count = 4096;

/// How values compare with the narrow type's range. A product adds these up, so that a large value over its
/// own norm is ordinary again. A guess that is too low costs only another repair.
enum Magnitude : std::int8_t { tiny = -1, ordinary = 0, large = 1 };

Magnitude magnitude_of(Formula formula, Magnitude a, Magnitude b, Magnitude c) {
  const auto clamped = [](int sum) { return static_cast<Magnitude>(std::clamp<int>(sum, tiny, large)); };
  switch (formula) {
    case Formula::Constant:
    case Formula::Sign:
    case Formula::Log:
    case Formula::Erf:
    case Formula::Sin:
    case Formula::Cos:
    case Formula::Atan:
    case Formula::Tanh:
    case Formula::Sigmoid: return ordinary;
    case Formula::Clip: return std::max(b, c);
    case Formula::Mul: return clamped(a + b);
    case Formula::Div: return clamped(a - b);
    case Formula::Reciprocal: return clamped(-a);
    default: return math::info_of(formula).gives_boolean ? ordinary : std::max({a, b, c});
  }
}

/// `values` has the magnitudes of the tape's inputs.
Magnitude magnitude_of(const Tape& tape, std::vector<Magnitude> values) {
  for (const math::Instruction& step : tape) {
    const int arity = math::info_of(step.formula).arity;
    const auto operand = [&](int i) { return i < arity ? values[step.operands[i]] : tiny; };
    values.push_back(magnitude_of(step.formula, operand(0), operand(1), operand(2)));
  }
  return values.back();
}

class Narrower {
 public:
  Narrower(Module& module, DataType narrow, const std::function<bool(std::string_view)>& overflowed)
      : module_(module), narrow_(narrow), overflowed_(overflowed), facts_(module.value_count()) {}

  Origins run() {
    look_forward(module_.graph(), ordinary);
    look_back(module_.graph());
    rebuild(module_.graph());
    return std::move(repaired_);
  }

 private:
  struct Facts {
    bool is_activation = false;  ///< It is made from a float input or a weight, and not only from their sums.
    bool may_narrow = false;     ///< As far as its producer goes.
    Magnitude magnitude = ordinary;
    bool is_pinned = false;  ///< A user needs it as float32.
    bool is_data = false;    ///< It is more than a mask or an index.
    Value stored;            ///< Its narrow form.
  };

  Facts& facts(Value value) { return facts_[value.id()]; }

  // What each value is made from.

  void look_forward(const Graph& graph, Magnitude given) {
    for (const Value input : graph.inputs) facts(input) = {is_float(input.type()), false, given};
    for (const Node* node : graph.nodes) {
      if (!node->has_effects()) {
        facts(node->outputs[0]) = facts_of(*node);
        continue;
      }
      Magnitude magnitude = greatest(node->inputs);
      for (const Graph& nested : node->graphs) {
        look_forward(nested, greatest(node->inputs));
        magnitude = std::max(magnitude, greatest(nested.outputs));
      }
      for (const Value output : node->outputs) facts(output) = {is_float(output.type()), false, magnitude};
    }
  }

  Magnitude greatest(std::span<const Value> values) {
    const auto is_large = [&](Value value) { return value && facts(value).magnitude == large; };
    return std::ranges::any_of(values, is_large) ? large : ordinary;
  }

  Facts facts_of(const Node& node) {
    const Value result = node.outputs[0];
    if (!is_float(result.type())) return {};
    const bool is_wide = result.type() == DataType::float32;
    if (node.as<Constant>() != nullptr) {
      const bool is_weight = *result.count().constant() >= min_weight_count;
      return {is_weight, is_weight && is_wide};
    }
    // A variance may be the small difference of two sums, and there are few of those to store.
    const bool is_sum = node.as<Reduce>() != nullptr && node.as<Reduce>()->reducer == math::Reducer::sum;
    const bool is_activation = !is_sum && std::ranges::any_of(node.inputs, [&](Value input) {
      return input && facts(input).is_activation;
    });
    if (!moves_elements(node)) {
      const bool has_overflowed = std::ranges::any_of(node.origins, std::cref(overflowed_));
      return {is_activation, is_activation && is_wide && node.takes_halves(),
              has_overflowed ? large : result_magnitude(node)};
    }
    const auto is_narrow = [&](Value input) {
      return !is_float(input.type()) || (facts(input).may_narrow && facts(input).magnitude == ordinary);
    };
    return {is_activation, std::ranges::all_of(node.inputs, is_narrow),
            node.is_view() ? facts(node.inputs[0]).magnitude : greatest(node.inputs)};
  }

  Magnitude result_magnitude(const Node& node) {
    const std::span inputs(node.inputs);
    if (node.as<Normalize>() != nullptr) return greatest(inputs.subspan(1));
    if (node.as<Attention>() != nullptr) return facts(inputs[2]).magnitude;
    if (const auto* op = node.as<Softmax>(); op != nullptr && !op->logarithm) return ordinary;
    const Tape* tape = tape_of(node.operation);
    if (tape == nullptr) return greatest(inputs);
    const std::size_t first = first_tape_input(node.operation);
    std::vector<Magnitude> values;
    if (first > 0) values.push_back(greatest(inputs.first(first)));
    for (const Value input : inputs.subspan(first)) values.push_back(facts(input).magnitude);
    return magnitude_of(*tape, std::move(values));
  }

  // What each value is used for.

  void look_back(const Graph& graph) {
    for (const Value output : graph.outputs) facts(output).is_pinned = facts(output).is_data = true;
    for (const Node* node : graph.nodes | std::views::reverse) {
      for (const Graph& nested : node->graphs) look_back(nested);
      for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        if (!node->inputs[i]) continue;
        Facts& input = facts(node->inputs[i]);
        input.is_pinned = input.is_pinned || pins(*node, i);
        input.is_data = input.is_data || reads_as_data(*node, i);
      }
    }
  }

  bool pins(const Node& node, std::size_t input) {
    if (node.has_effects()) return true;
    if (!moves_elements(node)) return !node.takes_halves() || is_factor(node, input);
    // A few rows of a table are widened more cheaply than all of it is kept wide.
    if (node.as<Gather>() != nullptr && node.inputs[0].depends() == Depends::nothing) return false;
    const Facts& result = facts(node.outputs[0]);
    return result.is_pinned || (node.as<Concat>() != nullptr && !result.may_narrow);
  }

  bool reads_as_data(const Node& node, std::size_t input) {
    if (node.has_effects()) return true;
    if (node.as<Softmax>() != nullptr) return false;
    const bool is_tape_input =
        tape_of(node.operation) != nullptr && input >= first_tape_input(node.operation);
    if (!is_tape_input && !moves_elements(node)) return true;
    const Value result = node.outputs[0];
    return node.as<Attention>() == nullptr && is_float(result.type()) && facts(result).is_data;
  }

  // Each narrow value gets a Cast after its kernel, and one before each kernel that reads it.

  void rebuild(Graph& graph) {
    const std::vector<Node*> nodes = std::exchange(graph.nodes, {});
    const Module::Scope scope(module_, graph);
    for (Node* node : nodes) {
      module_.origins = node->origins;
      for (Graph& nested : node->graphs) rebuild(nested);
      module_.origins = node->origins;
      const Value moved = moves_elements(*node) ? moved_narrow(*node) : Value();
      for (Value& input : node->inputs) {
        // Parts of a weight are joined as they were, since a product packs only constants.
        if (input && !moved && !(moves_elements(*node) && input.depends() == Depends::nothing)) widen(input);
      }
      graph.nodes.push_back(node);
      if (!node->has_effects())
        facts(node->outputs[0]).stored = moves_elements(*node) ? moved : narrowed(*node);
    }
    for (Value& output : graph.outputs) {
      if (output.producer() != nullptr) module_.origins = output.producer()->origins;
      widen(output);
    }
  }

  void widen(Value& value) {
    if (const Value stored = facts(value).stored) value = cast(stored, DataType::float32);
  }

  /// The same move of narrow elements, or null unless all are.
  Value moved_narrow(const Node& node) {
    if (node.outputs[0].type() != DataType::float32) return {};
    Values inputs = node.inputs;
    for (Value& input : inputs) {
      if (is_float(input.type())) input = facts(input).stored;
      if (!input) return {};
    }
    return module_.emit(node.operation, std::move(inputs), narrow_, node.outputs[0].shape());
  }

  Value narrowed(const Node& node) {
    const Value result = node.outputs[0];
    const Facts& known = facts(result);
    if (!known.may_narrow || known.is_pinned || !known.is_data) return {};
    if (const auto* op = node.as<Constant>()) {
      auto weight = op->weight->narrowed(narrow_);
      return weight ? module_.emit(Constant{std::move(weight)}, {}, narrow_, result.shape()) : Value();
    }
    if (known.magnitude == ordinary) return cast(result, narrow_);
    for (const std::string_view origin : node.origins) {
      if (listed_.insert(origin).second) repaired_.push_back(origin);
    }
    return {};
  }

  Module& module_;
  DataType narrow_;
  const std::function<bool(std::string_view)>& overflowed_;
  std::vector<Facts> facts_;
  Origins repaired_;
  std::set<std::string_view> listed_;
};

}  // namespace

Origins store_narrow(Module& module, DataType narrow,
                     const std::function<bool(std::string_view)>& overflowed) {
  Origins repaired = Narrower(module, narrow, overflowed).run();
  remove_dead_code(module);
  rewrite(module, {absorb_casts});
  verify(module);
  return repaired;
}

}  // namespace supple::passes
