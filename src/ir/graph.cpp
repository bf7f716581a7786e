#include "ir/graph.hpp"

namespace supple::ir {
namespace {

template <class... Ops>
bool is_one_of(const Node& node) {
  return ((node.as<Ops>() != nullptr) || ...);
}

}  // namespace

const char* Node::name() const {
  return std::visit([](const auto& op) { return op.name; }, operation);
}

bool Node::has_effects() const { return is_one_of<Require, Read, If, Loop, Resume>(*this); }
bool Node::is_view() const { return is_one_of<Reshape, Expand, Transpose, Slice>(*this); }

}  // namespace supple::ir
