#include <algorithm>
#include <climits>

#include "passes/dims.hpp"
#include "passes/passes.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;

/// Moves nodes out of one loop's body.
class Hoister {
 public:
  /// `varies` says for each value whether it is made inside the loop, and starts and ends all false.
  Hoister(Module& module, Node& loop, std::vector<bool>& varies)
      : module_(module), loop_(loop), body_(loop.graphs[0]), varies_(varies) {}

  void hoist_into(std::vector<Node*>& outside) {
    mark(body_.inputs, true);
    for (const Value state : body_.inputs) note_symbols(state.shape());
    bool checks_hold = true;
    std::erase_if(body_.nodes, [&](Node* node) {
      const bool invariant = is_invariant(*node);
      // What follows a check may be meaningless without it, so it moves only if a guard makes the check.
      if (const auto* check = node->as<Require>(); check != nullptr && is_invariant(check->condition)) {
        checks_hold = checks_hold && module_.assume(check->condition);
      }
      if (invariant && checks_hold && (is_harmless(*node) || runs_at_least_once())) {
        outside.push_back(node);
        return true;
      }
      mark(node->outputs, true);
      if (const auto* read = node->as<Read>()) note_symbols(read->symbols);
      if (const auto* ask = node->as<Ask>()) note_symbols(std::span(&ask->result, 1));
      for (const Value output : node->has_effects() ? node->outputs : Values()) note_symbols(output.shape());
      return false;
    });
    mark(body_.inputs, false);
    for (const Node* node : body_.nodes) mark(node->outputs, false);
  }

 private:
  void mark(const Values& values, bool varies) {
    for (const Value value : values) varies_[value.id()] = varies;
  }

  /// Symbols are numbered as they are made, so all from the first that the loop may bind count as its own.
  void note_symbols(std::span<const Dim> dims) {
    for (const Dim dim : dims) {
      if (dim.symbol() && !dim.known_at_entry()) first_symbol_ = std::min(first_symbol_, *dim.symbol());
    }
  }

  bool is_invariant(Dim dim) const { return dim.known_at_entry() || dim.newest_symbol() < first_symbol_; }

  bool is_invariant(const Node& node) const {
    bool invariant = !node.has_effects();
    for (const Value input : node.inputs) invariant = invariant && !(input && varies_[input.id()]);
    for_each_dim(node, [&](Dim dim) { invariant = invariant && is_invariant(dim); });
    return invariant;
  }

  /// Whether it cannot fail, nor make up sizes that may be too large.
  static bool is_harmless(const Node& node) {
    return !may_fail(node) && node.as<Expand>() == nullptr && node.as<Iota>() == nullptr &&
           node.as<Literal>() == nullptr;
  }

  bool runs_at_least_once() { return module_.assume(less(0, loop_.as<Loop>()->trips)); }

  Module& module_;
  Node& loop_;
  Graph& body_;
  std::vector<bool>& varies_;
  int first_symbol_ = INT_MAX;
};

void hoist_within(Module& module, Graph& graph, std::vector<bool>& varies) {
  std::vector<Node*> nodes;
  for (Node* node : graph.nodes) {
    for (Graph& nested : node->graphs) hoist_within(module, nested, varies);
    if (node->as<Loop>() != nullptr) Hoister(module, *node, varies).hoist_into(nodes);
    nodes.push_back(node);
  }
  graph.nodes = std::move(nodes);
}

}  // namespace

void hoist_invariants(Module& module) {
  std::vector<bool> varies(module.value_count());
  hoist_within(module, module.graph(), varies);
}

}  // namespace supple::passes
