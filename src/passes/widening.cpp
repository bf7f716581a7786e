#include <algorithm>
#include <utility>

#include "passes/precision.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;

bool is_widenable(Value value) { return value && !value.opaque() && is_half(value.type()); }

class Widener {
 public:
  explicit Widener(Module& module) : module_(module), wide_(module.value_count()) {}

  void run() {
    rebuild(module_.graph(), [](std::size_t) { return false; });
  }

 private:
  /// `gives_wide` says by position which outputs of the graph become float32.
  void rebuild(Graph& graph, const std::function<bool(std::size_t)>& gives_wide) {
    const std::vector<Node*> nodes = std::exchange(graph.nodes, {});
    const Module::Scope scope(module_, graph);
    for (Node* node : nodes) {
      module_.origins = node->origins;
      if (node->has_effects() || is_growing_cache(*node)) {
        widen_around(*node);
        graph.nodes.push_back(node);
      } else if (const Value better = widened(node->outputs[0])) {
        wide_[node->outputs[0].id()] = better;
      } else {
        for (Value& input : node->inputs) input = wide(input);
        graph.nodes.push_back(node);
      }
    }
    for (std::size_t i = 0; Value & output : graph.outputs) {
      if (output.producer() != nullptr) module_.origins = output.producer()->origins;
      output = gives_wide(i++) ? wide(output) : as_declared(output);
    }
  }

  Value replacement(Value value) const { return value ? wide_[value.id()] : Value(); }

  Value wide(Value value) {
    if (const Value known = replacement(value)) return known;
    return is_widenable(value) ? cast(value, DataType::float32) : value;
  }

  Value as_declared(Value value) {
    return replacement(value) ? cast(replacement(value), value.type()) : value;
  }

  /// Only Casts and the operations that move elements make 16-bit floats.
  Value widened(Value value) {
    if (!is_widenable(value) && !(value.as<Map>() != nullptr && is_widenable(value.input(0)))) return {};
    const DataType type = is_half(value.type()) ? DataType::float32 : value.type();
    if (value.as<Map>() != nullptr) return cast(wide(value.input(0)), type);
    Node node = *value.producer();
    if (auto* op = std::get_if<Constant>(&node.operation)) op->weight = op->weight->widened(value.type());
    for (Value& input : node.inputs) input = wide(input);
    return module_.emit(std::move(node.operation), std::move(node.inputs), type, value.shape());
  }

  /// Such a Concat is done in place when its output is carried, which a Cast would prevent.
  bool is_growing_cache(const Node& node) const {
    const Graph& main = module_.graph();
    return node.as<Concat>() != nullptr && std::ranges::contains(main.inputs, node.inputs[0]) &&
           std::ranges::contains(main.outputs, node.outputs[0]);
  }

  /// Whether output `index` of a branch or a loop has a type that is known all along its way.
  static bool can_widen(const Node& node, std::size_t index) {
    if (node.graphs.empty() || !is_widenable(node.outputs[index])) return false;
    const bool is_state = index < node.inputs.size();
    return std::ranges::all_of(node.graphs, [&](const Graph& graph) {
      return (graph.fails || is_widenable(graph.outputs[index])) &&
             (!is_state || (is_widenable(node.inputs[index]) && is_widenable(graph.inputs[index + 1])));
    });
  }

  void widen_around(Node& node) {
    std::vector<bool> widens(std::max(node.inputs.size(), node.outputs.size()));
    for (std::size_t i = 0; i < node.outputs.size(); ++i) widens[i] = can_widen(node, i);
    const auto retype = [&](Value old, Node* producer) {
      return wide_[old.id()] = module_.add_value(producer, DataType::float32, old.shape());
    };
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      node.inputs[i] = widens[i] ? wide(node.inputs[i]) : as_declared(node.inputs[i]);
      if (widens[i]) node.graphs[0].inputs[i + 1] = retype(node.graphs[0].inputs[i + 1], nullptr);
    }
    for (Graph& nested : node.graphs) rebuild(nested, [&](std::size_t i) { return widens[i]; });
    for (std::size_t i = 0; const Value output : std::exchange(node.outputs, {})) {
      if (widens[i++]) {
        retype(output, &node);
      } else {
        node.outputs.push_back(output);
      }
    }
  }

  Module& module_;
  Values wide_;  // What stands for each value of the graph as it was.
};

}  // namespace

void widen_halves(Module& module) { Widener(module).run(); }

}  // namespace supple::passes
