#include "onnx/order.hpp"

#include <algorithm>
#include <queue>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.hpp"

namespace supple::onnx {
namespace {

using Names = std::vector<std::string_view>;

void add_needs(const NodeProto& node, Names& needs);

void add_captures(const GraphProto& graph, Names& needs) {
  Names inner;
  std::unordered_set<std::string_view> defined;
  for (const ValueInfoProto& input : graph.inputs) defined.insert(input.name);
  for (const TensorProto& initializer : graph.initializers) defined.insert(initializer.name);
  for (const NodeProto& node : graph.nodes) {
    add_needs(node, inner);
    defined.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const ValueInfoProto& output : graph.outputs) inner.push_back(output.name);
  std::ranges::copy_if(inner, std::back_inserter(needs), [&](auto name) { return !defined.contains(name); });
}

/// Adds the names that a node reads, itself or through its graphs.
void add_needs(const NodeProto& node, Names& needs) {
  needs.insert(needs.end(), node.inputs.begin(), node.inputs.end());
  for (const AttributeProto& attribute : node.attributes) {
    for (const GraphProto& graph : attribute.graph_values) add_captures(graph, needs);
  }
}

}  // namespace

std::vector<const NodeProto*> sort_nodes(const std::vector<NodeProto>& nodes) {
  std::unordered_map<std::string_view, std::size_t> producers(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string_view name : nodes[i].outputs) {
      if (!name.empty() && !producers.emplace(name, i).second) {
        fail<ModelError>("the value {} is defined twice", quote(name));
      }
    }
  }

  std::vector<std::vector<std::size_t>> users(nodes.size());
  std::vector<int> waiting(nodes.size());
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
  Names needs;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    needs.clear();
    add_needs(nodes[i], needs);
    for (const std::string_view name : needs) {
      if (const auto producer = producers.find(name); producer != producers.end()) {
        users[producer->second].push_back(i);
        ++waiting[i];
      }
    }
    if (waiting[i] == 0) ready.push(i);
  }

  std::vector<const NodeProto*> sorted;
  while (!ready.empty()) {
    const std::size_t next = ready.top();
    ready.pop();
    sorted.push_back(&nodes[next]);
    for (const std::size_t user : users[next]) {
      if (--waiting[user] == 0) ready.push(user);
    }
  }
  if (sorted.size() < nodes.size()) {
    const NodeProto& stuck = nodes[std::ranges::find_if(waiting, std::identity()) - waiting.begin()];
    fail<ModelError>("the graph has a cycle, which the {} node that makes {} depends on",
                     quote(stuck.op_type), quote(stuck.outputs.empty() ? "" : stuck.outputs[0]));
  }
  return sorted;
}

std::vector<const NodeProto*> nodes_between(const std::vector<NodeProto>& nodes,
                                            std::span<const std::string> inputs, std::string_view output) {
  std::vector<const NodeProto*> between;
  std::unordered_set<std::string_view> wanted;
  Names needs{output};
  const std::vector<const NodeProto*> sorted = sort_nodes(nodes);
  for (auto node = sorted.rbegin(); node != sorted.rend(); ++node) {
    for (const std::string_view name : std::exchange(needs, {})) {
      if (!name.empty() && !std::ranges::contains(inputs, name)) wanted.insert(name);
    }
    if (std::ranges::none_of((*node)->outputs, [&](auto name) { return wanted.contains(name); })) continue;
    between.push_back(*node);
    add_needs(**node, needs);
  }
  std::ranges::reverse(between);
  return between;
}

}  // namespace supple::onnx
