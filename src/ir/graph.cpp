#include "ir/graph.hpp"

#include <algorithm>

namespace supple::ir {
namespace {

template <class... Ops>
bool is_one_of(const Node& node) {
  return ((node.as<Ops>() != nullptr) || ...);
}

}  // namespace

std::string verbatim(std::string_view text) {
  std::string message;
  for (const char c : text) message.append(c == '{' || c == '}' ? 2 : 1, c);
  return message;
}

const char* Node::name() const {
  return std::visit([](const auto& op) { return op.name; }, operation);
}

bool Node::has_effects() const {
  return is_one_of<Require, Read, If, Loop, Resume, Prefetch, Custom, Ask, Barrier, StatusArea, Settle,
                   GetStatus, ClearStatus, Random>(*this);
}

bool Node::must_run() const {
  if (const auto* op = as<Resume>()) return op->must_run;
  if (const auto* op = as<Custom>())
    return !op->node->op.pure || outputs.empty() || op->phase != Custom::Phase::whole;
  if (graphs.empty()) return has_effects() && as<Random>() == nullptr;
  // What a nested graph only checks or reads serves its own outputs.
  const auto acts = [](const Node* node) { return !is_one_of<Require, Read>(*node) && node->must_run(); };
  return std::ranges::any_of(graphs,
                             [&](const Graph& graph) { return std::ranges::any_of(graph.nodes, acts); });
}

bool Node::takes_halves() const {
  return is_one_of<Map, Reduce, Accumulate, Softmax, Normalize, MatMul, Conv, Attention, Pool>(*this);
}

bool Node::is_view() const { return is_one_of<Reshape, Expand, Transpose, Slice>(*this); }

}  // namespace supple::ir
