#include <algorithm>
#include <unordered_map>
#include <utility>

#include "passes/passes.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;

/// All parts of a merged product are in memory at once.
constexpr std::size_t max_parts = 4;

bool is_fixed(Value value) { return value.depends() == Depends::nothing && viewed_constant(value); }

bool is_mergeable(const Node& node) {
  const auto* op = node.as<MatMul>();
  if (op == nullptr || !op->epilogue.empty()) return false;
  const Value b = node.inputs[1];
  return b.type() == DataType::float32 && b.rank() == 2 && b.size(1) != 0 && is_fixed(b) &&
         (!node.inputs[2] || is_fixed(node.inputs[2]));
}

/// Adds the sets of products in one graph that share their `a`, each in the graph's order.
void find_sets(const Graph& graph, std::vector<Values>& sets) {
  std::unordered_map<int, std::size_t> set_of;
  for (const Node* node : graph.nodes) {
    for (const Graph& nested : node->graphs) find_sets(nested, sets);
    if (!is_mergeable(*node)) continue;
    auto [entry, is_new] = set_of.try_emplace(node->inputs[0].id());
    if (is_new || sets[entry->second].size() == max_parts ||
        sets[entry->second][0].input(1).size(0) != node->inputs[1].size(0)) {
      entry->second = sets.size();
      sets.emplace_back();
    }
    sets[entry->second].push_back(node->outputs[0]);
  }
}

/// A view of a constant once more, since the graph may make it only later.
Value made_here(Value value) {
  return with_inputs(value, value.as<Constant>() != nullptr ? Values() : Values{made_here(value.input(0))});
}

Value merged(const Values& products) {
  const Value a = products[0].input(0);
  Module& module = a.module();
  const bool has_bias =
      std::ranges::any_of(products, [](Value part) { return static_cast<bool>(part.input(2)); });
  Values matrices;
  Values biases;
  Origins origins;
  MatMul op;
  for (const Value part : products) {
    op.blame.parts.push_back({part.as<MatMul>()->blame.parts.at(0).origin, part.size(-1)});
    matrices.push_back(made_here(part.input(1)));
    biases.push_back(part.input(2) ? made_here(part.input(2))
                                   : expanded(scalar(module, a.type(), 0), {part.size(-1)}));
    origins.insert(origins.end(), part.producer()->origins.begin(), part.producer()->origins.end());
  }
  Values inputs{a, concat(std::move(matrices), 1), has_bias ? concat(std::move(biases), 0) : Value()};
  Shape shape = products[0].shape();
  shape.back() = inputs[1].size(1);
  const Value whole = module.emit(std::move(op), std::move(inputs), a.type(), std::move(shape));
  whole.producer()->origins = std::move(origins);
  return whole;
}

}  // namespace

void merge_products(Module& module) {
  std::vector<Values> sets;
  find_sets(module.graph(), sets);
  std::erase_if(sets, [](const Values& set) { return set.size() < 2; });
  if (sets.empty()) return;

  struct Part {
    std::size_t set = 0;
    Dim start;
  };
  std::unordered_map<int, Part> parts;
  for (std::size_t set = 0; set < sets.size(); ++set) {
    Dim start = 0;
    for (const Value product : sets[set])
      parts[product.id()] = {set, std::exchange(start, start + product.size(-1))};
  }
  Values wholes(sets.size());
  rewrite(module, {[&](Value value, const Uses&) {
            const auto part = parts.find(value.id());
            if (part == parts.end()) return Value();
            Value& whole = wholes[part->second.set];
            if (!whole) whole = merged(sets[part->second.set]);
            return slice(whole, value.rank() - 1, part->second.start, value.size(-1));
          }});
}

}  // namespace supple::passes
