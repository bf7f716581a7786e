#include <algorithm>
#include <ranges>

#include "passes/float_status.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;
using math::Formula;

Value unconverted(Value value) {
  while (formula_of(value) == Formula::Cast && is_float(value.input(0).type())) value = value.input(0);
  return value;
}

/// Walks backwards, working out which kinds of value all the uses of each value make harmless.
class Finder {
 public:
  explicit Finder(const Module& module)
      : harmless_(module.value_count(), math::non_finite), is_peak_(module.value_count()) {}

  void walk(const Graph& graph) {
    for (const Value output : graph.outputs) harmless_[output.id()] = 0;
    for (const Node* node : graph.nodes | std::views::reverse) {
      for (const Graph& nested : node->graphs) walk(nested);
      for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        if (node->inputs[i]) harmless_[node->inputs[i].id()] &= tolerated(*node, i);
      }
      if (node->has_effects() || node->origins.empty() || !is_float(node->outputs[0].type())) continue;
      if (const std::uint8_t kinds = harmless_[node->outputs[0].id()])
        exemptions[token_of(node->origins[0])] |= kinds;
    }
  }

  Exemptions exemptions;

 private:
  std::uint8_t tolerated(const Node& node, std::size_t input) {
    // What a barrier hands on is the same value, and looking at one harms nothing.
    if (node.as<Barrier>() != nullptr) return harmless_[node.outputs[input].id()];
    if (const auto* op = node.as<Custom>()) return op->results.empty() ? math::non_finite : 0;
    if (node.has_effects()) return 0;
    const Value result = node.outputs[0];
    const std::uint8_t onward = is_float(result.type()) ? harmless_[result.id()] : 0;
    if (node.is_view() || node.as<Concat>() != nullptr || node.as<Gather>() != nullptr) return onward;
    if (node.as<Softmax>() != nullptr) return node.as<Softmax>()->logarithm ? 0 : math::minus_infinity;
    // A softmax that is spelt out takes the largest score from each, and then the exponential.
    if (node.as<Reduce>() != nullptr) return is_peak_[result.id()] ? math::minus_infinity : 0;
    switch (formula_of(result).value_or(Formula::Constant)) {
      case Formula::Exp: return is_shifted(node.inputs[0]) ? math::minus_infinity : 0;
      case Formula::Cast:
        // T5 sorts distances into buckets by their logarithms, and has another bucket for a distance of 0.
        return is_integer(result.type()) && result.depends() != Depends::data
                   ? std::uint8_t{math::minus_infinity}
                   : onward;
      case Formula::IsNaN: return math::nan;
      case Formula::Where: return onward | (input == 2 && removes_nan(node) ? math::nan : 0);
      case Formula::Add:
      case Formula::Mul:
      case Formula::Max:
      case Formula::Min: return onward & math::minus_infinity;
      case Formula::Sub:
      case Formula::Div: return input == 0 ? onward & math::minus_infinity : 0;
      default: return 0;
    }
  }

  bool is_shifted(Value value) {
    value = unconverted(value);
    if (formula_of(value) != Formula::Sub) return false;
    Value peak = unconverted(value.input(1));
    while (peak.producer() != nullptr && peak.producer()->is_view()) peak = unconverted(peak.input(0));
    return is_peak_[peak.id()] =
               peak.as<Reduce>() != nullptr && peak.as<Reduce>()->reducer == math::Reducer::max;
  }

  static bool removes_nan(const Node& where) {
    const Value test = where.inputs[0];
    // An operator that replaces some of its own results by a constant, as Attention does, never shows those.
    const Node* made_by = unconverted(where.inputs[2]).producer();
    if (made_by != nullptr && made_by->origins == where.origins && scalar_value(unconverted(where.inputs[1])))
      return true;
    return formula_of(test) == Formula::IsNaN && unconverted(test.input(0)) == unconverted(where.inputs[2]);
  }

  std::vector<std::uint8_t> harmless_;
  std::vector<bool> is_peak_;
};

}  // namespace

Exemptions find_exemptions(Module& module) {
  Finder finder(module);
  finder.walk(module.graph());
  return std::move(finder.exemptions);
}

}  // namespace supple::passes
