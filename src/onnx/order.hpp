#pragma once

#include "onnx/proto.hpp"

namespace supple::onnx {

/// The nodes with each after those that it needs, and otherwise in the file's order.
/// Throws `ModelError` for a cycle, or for a name that two of them define.
std::vector<const NodeProto*> sort_nodes(const std::vector<NodeProto>& nodes);

}  // namespace supple::onnx
