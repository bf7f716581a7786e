#include <algorithm>
#include <unordered_set>

#include "passes/dims.hpp"
#include "passes/pipeline.hpp"

namespace supple::passes {
namespace {

using namespace ir;

/// Walks backwards, noting the values and the symbols that the nodes behind it use.
class Sweeper {
 public:
  explicit Sweeper(Module& module) : values_(module.value_count()), symbols_(module.symbols().count()) {}

  void sweep(Graph& graph) {
    use(graph.outputs);
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      if (!is_needed(**node)) {
        *node = nullptr;
        continue;
      }
      if (!(*node)->graphs.empty()) drop_unused_outputs(**node);
      use((*node)->inputs);
      for_each_dim(**node, [&](Dim dim) { use(dim); });
      for (Graph& nested : (*node)->graphs) sweep(nested);
    }
    std::erase(graph.nodes, nullptr);
  }

 private:
  bool is_needed(const Node& node) const {
    return node.must_run() ||
           std::ranges::any_of(node.outputs, [&](Value output) { return is_needed(output); });
  }

  bool is_needed(Value output) const {
    const auto is_used = [&](Dim size) { return size.symbol() && symbols_[*size.symbol()]; };
    return values_[output.id()] ||
           (output.producer()->has_effects() && std::ranges::any_of(output.shape(), is_used));
  }

  /// Drops the results of an If, and the stacks of a Loop, that nothing needs. A Loop's states all stay.
  void drop_unused_outputs(Node& node) const {
    const auto keep_needed = [&](Values& values) {
      std::size_t kept = 0;
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (i < node.inputs.size() || is_needed(node.outputs[i])) values[kept++] = values[i];
      }
      values.resize(kept);
    };
    for (Graph& nested : node.graphs) keep_needed(nested.outputs);
    keep_needed(node.outputs);
  }

  void use(const Values& values) {
    for (const Value value : values) {
      if (value) values_[value.id()] = true;
    }
  }

  /// Only symbols that a node binds are noted.
  void use(Dim dim) {
    if (dim.known_at_entry()) return;
    for (std::vector<Dim> pending{dim}; !pending.empty();) {
      const Dim next = pending.back();
      pending.pop_back();
      if (next.known_at_entry() || !seen_.insert(next.polynomial()).second) continue;
      for (const Term& term : next.polynomial()->terms) {
        for (const Atom* factor : term.factors) {
          if (factor->symbol >= 0) symbols_[factor->symbol] = !factor->known_at_entry;
          pending.insert(pending.end(), factor->operands.begin(), factor->operands.end());
        }
      }
    }
  }

  std::vector<bool> values_;
  std::vector<bool> symbols_;
  std::unordered_set<const Polynomial*> seen_;
};

}  // namespace

void remove_dead_code(Module& module) { Sweeper(module).sweep(module.graph()); }

}  // namespace supple::passes
