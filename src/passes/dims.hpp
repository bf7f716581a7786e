#pragma once

#include "ir/graph.hpp"

namespace supple::passes {

/// Calls `visit` with each `Dim` in the node's operation and in its outputs' shapes.
template <class Visit>
void for_each_dim(const ir::Node& node, const Visit& visit) {
  const auto visit_all = [&](std::span<const ir::Dim> dims) {
    for (const ir::Dim dim : dims) visit(dim);
  };
  const auto visit_windows = [&](const std::vector<ir::Window>& windows) {
    for (const auto& w : windows)
      visit_all(std::array{w.size, w.stride, w.dilation, w.pad_before, w.pad_after});
  };
  for (const ir::Value output : node.outputs) visit_all(output.shape());
  if (const auto* op = node.as<ir::Literal>()) visit_all(op->elements);
  if (const auto* op = node.as<ir::Slice>()) visit(op->start);
  if (const auto* op = node.as<ir::Conv>()) visit_windows(op->windows);
  if (const auto* op = node.as<ir::QuantizedProduct>()) visit_windows(op->windows);
  if (const auto* op = node.as<ir::Pool>()) visit_windows(op->windows);
  if (const auto* op = node.as<ir::Attention>()) visit(op->longest.value_or(0));
  if (const auto* op = node.as<ir::If>()) visit(op->choice);
  if (const auto* op = node.as<ir::Loop>()) visit_all(std::array{op->trips, op->continues});
  if (const auto* op = node.as<ir::Prefetch>()) visit(op->bytes);
  if (const auto* op = node.as<ir::Ask>()) {
    for (const auto& [type, shape] : op->forms) visit_all(shape);
  }
  if (const auto* op = node.as<ir::Custom>()) {
    visit(op->workspace_bytes);
    for (const ir::Custom::Result& result : op->results) visit_all(result.shape);
  }
  if (const auto* op = node.as<ir::Require>()) {
    visit(op->condition);
    for (const ir::Detail& detail : op->details) visit_all(detail.sizes);
  }
}

}  // namespace supple::passes
