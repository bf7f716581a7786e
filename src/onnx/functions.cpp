#include "onnx/functions.hpp"

#include "base/error.hpp"

namespace supple::onnx {

Functions::Functions(const ModelProto& model) {
  for (const FunctionProto& function : model.functions) {
    by_name_[{function.domain, function.name, function.overload}] = &function;
  }
  inlined_size(model.graph.nodes, 0);
}

const FunctionProto* Functions::find(const NodeProto& node) const {
  const auto found = by_name_.find({node.domain, node.op_type, node.overload});
  return found != by_name_.end() ? found->second : nullptr;
}

int64_t Functions::inlined_size(const std::vector<NodeProto>& nodes, int depth) {
  require<ModelError>(depth <= max_depth, "graphs and functions are nested more than {} deep", max_depth);
  int64_t size = 0;
  for (const NodeProto& node : nodes) {
    ++size;
    for (const AttributeProto& attribute : node.attributes) {
      for (const GraphProto& graph : attribute.graph_values) size += inlined_size(graph.nodes, depth + 1);
    }
    if (const FunctionProto* function = find(node)) {
      const auto [entry, is_new] = sizes_.emplace(function, -1);
      if (is_new) entry->second = inlined_size(function->nodes, depth + 1);
      if (entry->second < 0) fail<ModelError>("the function {} is recursive", quote(function->name));
      size += entry->second;
    }
    require<ModelError>(size <= max_nodes, "the model has more than {} nodes with its functions inlined",
                        max_nodes);
  }
  return size;
}

}  // namespace supple::onnx
