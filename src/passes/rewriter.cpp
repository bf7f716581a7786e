#include "passes/rewriter.hpp"

#include <algorithm>
#include <ranges>
#include <stdexcept>
#include <utility>

#include "base/error.hpp"
#include "base/interruption.hpp"

namespace supple::passes {

using namespace ir;

class Rewriter {
 public:
  Rewriter(Module& module, std::span<const Rule> rules)
      : module_(module), rules_(rules), scope_(module, added_) {}

  void run() {
    uses_.facts_.resize(module_.value_count());
    count_uses(module_.graph());
    rewrite(module_.graph());
  }

 private:
  Uses::Facts& facts(Value value) { return uses_.facts_[value.id()]; }
  bool is_unused(const Node& node) { return !node.has_effects() && facts(node.outputs[0]).count == 0; }

  void count_uses(const Graph& graph) {
    for (const Value output : graph.outputs) ++facts(output).count;
    for (const Node* node : graph.nodes | std::views::reverse) {
      if (is_unused(*node)) continue;
      for (const Value input : node->inputs) {
        if (input) ++facts(input).count;
      }
      for (const Graph& nested : node->graphs) count_uses(nested);
    }
  }

  void rewrite(Graph& graph) {
    const int outer = uses_.current_;
    const int own = uses_.current_ = static_cast<int>(uses_.open_.size());
    uses_.open_.push_back(true);
    for (const Value input : graph.inputs) facts(input).graph = own;

    std::vector<Node*> pending(graph.nodes.rbegin(), graph.nodes.rend());
    graph.nodes.clear();
    while (!pending.empty()) {
      Interruptible::check_in();
      Node& node = *pending.back();
      pending.pop_back();
      if (is_unused(node)) continue;
      const bool simpler = update(node.inputs);
      for (Graph& nested : node.graphs) rewrite(nested);
      for (const Value output : node.outputs) facts(output).graph = own;
      if (const Value better = node.has_effects() ? Value() : improve(node, simpler)) {
        replace(node.outputs[0], better);
        pending.insert(pending.end(), added_.nodes.rbegin(), added_.nodes.rend());
      } else {
        graph.nodes.push_back(&node);
      }
    }
    update(graph.outputs);
    std::erase_if(graph.nodes, [&](const Node* node) { return is_unused(*node); });

    uses_.open_[own] = false;
    uses_.current_ = outer;
  }

  /// Puts in the replacements, and returns whether any depends on less than what it replaces.
  bool update(Values& values) {
    bool simpler = false;
    for (Value& value : values) {
      if (!value) continue;
      const Depends before = value.depends();
      while (const Value next = facts(value).replacement) value = next;
      simpler = simpler || value.depends() < before;
    }
    return simpler;
  }

  /// What a value depends on is fixed when it is made, so one whose inputs got simpler is made again.
  Value improve(const Node& node, bool has_simpler_inputs) {
    module_.origins = node.origins;
    added_.nodes.clear();
    if (has_simpler_inputs) return with_inputs(node.outputs[0], node.inputs);
    for (const Rule& rule : rules_) {
      if (const Value better = rule(node.outputs[0], uses_)) return better;
      added_.nodes.clear();
    }
    return {};
  }

  void replace(Value old, Value better) {
    require<std::logic_error>(better != old && better.type() == old.type() && better.shape() == old.shape(),
                              "internal error: a {} node was rewritten to another type or shape",
                              old.producer()->name());
    uses_.facts_.resize(module_.value_count());
    facts(old).replacement = better;
    const int count = facts(old).count;
    add_uses(better, count);
    add_uses(old, -count);

    const auto does_work = [](const Node* node) { return !node->is_view() && !node->inputs.empty(); };
    const auto heir = std::ranges::find_if(added_.nodes | std::views::reverse, [&](const Node* node) {
      return does_work(node) && !is_unused(*node);
    });
    if (heir.base() != added_.nodes.begin()) (*heir)->origins = take_origins();
  }

  /// Changes a count, and those further up as nodes become needed or unused. Leaves those in `changed_`.
  void add_uses(Value value, int count) {
    changed_.clear();
    const auto add = [&](Value used, int change) {
      const int before = std::exchange(facts(used).count, facts(used).count + change);
      Node* producer = used.producer();
      if ((before == 0 || before + change == 0) && producer != nullptr && !producer->has_effects()) {
        changed_.push_back(producer);
      }
    };
    add(value, count);
    for (std::size_t i = 0; i < changed_.size(); ++i) {
      for (const Value input : changed_[i]->inputs) {
        if (input) add(input, count > 0 ? 1 : -1);
      }
    }
  }

  /// The origins of the nodes that have just become unused, earliest first.
  Origins take_origins() {
    // The nodes of one operator are near each other, so a short look back finds its label.
    constexpr std::size_t look_back = 64;
    Origins all;
    for (Node* node : changed_ | std::views::reverse) {
      if (node->inputs.empty()) continue;
      if (all.empty()) all.swap(node->origins);
      for (const std::string_view origin : node->origins) {
        const auto recent = std::span(all).last(std::min(all.size(), look_back));
        if (!std::ranges::contains(recent, origin)) all.push_back(origin);
      }
    }
    return all;
  }

  Module& module_;
  std::span<const Rule> rules_;
  Graph added_;
  Module::Scope scope_;
  Uses uses_;
  std::vector<Node*> changed_;
};

void rewrite(Module& module, std::initializer_list<Rule> rules) { Rewriter(module, rules).run(); }

Value with_inputs(Value value, Values inputs) {
  return value.module().emit(value.producer()->operation, std::move(inputs), value.type(), value.shape());
}

}  // namespace supple::passes
