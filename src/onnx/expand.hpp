#pragma once

#include "onnx/schedule.hpp"

namespace supple::onnx {

/// Gives what is to be called with a node's inputs and then its outputs, or null to leave the node alone.
using Tap = std::function<std::shared_ptr<const CustomNode>(const SourceNode&)>;

/// A part of a source graph that is lowered as one: the whole model, or what an `ir::Resume` left for later.
struct Part {
  std::shared_ptr<const Schedule> schedule;
  std::size_t position = 0;  ///< Of its first node.
  ValueIds inputs;
  std::vector<TensorInfo> input_infos;  ///< What holds in every call.
  std::vector<Tap> taps;
};

/// Builds the module's graph from `part`. With no `examples`, each input must have a declared type and rank.
void expand(const SourceModel& model, const Part& part, std::span<const Tensor> examples, ir::Module& module);

}  // namespace supple::onnx
