#pragma once

#include <string>

#include "onnx/proto.hpp"

namespace supple::onnx {

/// The nodes with each after those that it needs, and otherwise in the file's order.
/// Throws `ModelError` for a cycle, or for a name that two of them define.
std::vector<const NodeProto*> sort_nodes(const std::vector<NodeProto>& nodes);

/// The nodes that make `output` from `inputs`, sorted.
std::vector<const NodeProto*> nodes_between(const std::vector<NodeProto>& nodes,
                                            std::span<const std::string> inputs, std::string_view output);

}  // namespace supple::onnx
