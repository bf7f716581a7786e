#pragma once

#include <functional>
#include <initializer_list>

#include "ir/module.hpp"

namespace supple::passes {

/// What a rule may ask about the graph around the value that it looks at.
class Uses {
 public:
  /// How many inputs of needed nodes, and outputs of graphs, are this value.
  int count(ir::Value value) const { return facts_[value.id()].count; }
  /// Whether it is made in the current graph. Work from further out must not be pulled into a loop.
  bool is_local(ir::Value value) const { return facts_[value.id()].graph == current_; }
  /// Whether it is made in the current graph or in one around it.
  bool is_visible(ir::Value value) const { return open_[facts_[value.id()].graph]; }
  /// Whether its one user may take over the work of making it.
  bool is_private(ir::Value value) const { return count(value) == 1 && is_local(value); }

 private:
  friend class Rewriter;

  struct Facts {
    int count = 0;
    int graph = 0;
    ir::Value replacement;
  };

  std::vector<Facts> facts_;
  std::vector<bool> open_;  // For each graph met so far.
  int current_ = 0;
};

/// Gives a better value with the same type, shape and elements as the output of a node without effects, or
/// null. It may add nodes without effects, even if it then gives null.
using Rule = std::function<ir::Value(ir::Value, const Uses&)>;

/// Offers each needed node, in order, to the rules until one answers. The nodes that a rule adds are offered
/// in their turn, so each answer must be progress. What an answer leaves unused is removed, and hands its
/// origins on to the new work.
void rewrite(ir::Module& module, std::initializer_list<Rule> rules);

/// Another node like the producer of `value`, with other inputs of the same shapes.
ir::Value with_inputs(ir::Value value, ir::Values inputs);

}  // namespace supple::passes
