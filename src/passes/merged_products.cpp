#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "passes/passes.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;

/// All parts of a merged product are in memory at once.
constexpr std::size_t max_parts = 4;
constexpr std::size_t bias_input = 2;

bool is_fixed(Value value) { return value.depends() == Depends::nothing && viewed_constant(value); }

bool is_mergeable(const Node& node) {
  const auto* quantized = node.as<QuantizedProduct>();
  if (quantized != nullptr ? !quantized->windows.empty() : node.as<MatMul>() == nullptr) return false;
  const Value b = node.inputs[1];
  return tape_of(node.operation)->empty() && node.outputs[0].type() == DataType::float32 && b.rank() == 2 &&
         b.size(1) != 0 && (quantized != nullptr || is_fixed(b)) &&
         (!node.inputs[bias_input] || is_fixed(node.inputs[bias_input]));
}

/// Whether two mergeable products of the same `a` differ only in their columns.
bool are_alike(const Node& first, const Node& other) {
  const auto fits = [&](std::size_t i) {
    return i == bias_input ||
           (first.inputs[i].type() == other.inputs[i].type() && is_fixed(first.inputs[i]) &&
            is_fixed(other.inputs[i]) && first.inputs[i].size(0) == other.inputs[i].size(0));
  };
  return first.operation == other.operation &&
         std::ranges::all_of(std::views::iota(std::size_t{1}, first.inputs.size()), fits);
}

/// Adds the sets of products in one graph that share their `a`, each in the graph's order.
void find_sets(const Graph& graph, std::vector<Values>& sets) {
  std::unordered_map<int, std::size_t> set_of;
  for (const Node* node : graph.nodes) {
    for (const Graph& nested : node->graphs) find_sets(nested, sets);
    if (!is_mergeable(*node)) continue;
    auto [entry, is_new] = set_of.try_emplace(node->inputs[0].id());
    if (is_new || sets[entry->second].size() == max_parts ||
        !are_alike(*sets[entry->second][0].producer(), *node)) {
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

Blame& blame_of(Operation& product) {
  auto* plain = std::get_if<MatMul>(&product);
  return plain != nullptr ? plain->blame : std::get<QuantizedProduct>(product).blame;
}

/// The products' inputs of this number side by side, with zeros for an absent bias; null if all are absent.
Value joined(const Values& products, int index) {
  if (std::ranges::none_of(products, [&](Value part) { return bool{part.input(index)}; })) return {};
  Values parts;
  for (const Value part : products) {
    parts.push_back(part.input(index) ? made_here(part.input(index))
                                      : expanded(scalar(part.module(), part.type(), 0), {part.size(-1)}));
  }
  const int last = parts[0].rank() - 1;
  return concat(std::move(parts), last);
}

Value merged(const Values& products) {
  const Node& first = *products[0].producer();
  Origins origins;
  Blame blame;
  for (const Value part : products) {
    blame.parts.push_back({blame_of(part.producer()->operation).parts.at(0).origin, part.size(-1)});
    origins.insert(origins.end(), part.producer()->origins.begin(), part.producer()->origins.end());
  }
  Operation operation = first.operation;
  blame_of(operation) = std::move(blame);
  Values inputs{first.inputs[0]};
  for (int index = 1; index < std::ssize(first.inputs); ++index) inputs.push_back(joined(products, index));
  Shape shape = products[0].shape();
  shape.back() = inputs[1].size(1);
  const Value whole =
      products[0].module().emit(std::move(operation), std::move(inputs), DataType::float32, std::move(shape));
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
