#pragma once

#include "onnx/source.hpp"

namespace supple::onnx {

/// The nodes of a graph that some outputs need, or that have effects, and how long their values live.
struct Schedule {
  Schedule(const SourceGraph& graph, ValueIds wanted);

  /// Whether the node at `position` or a later one uses the value, or it is an output.
  bool is_live(ValueId value, std::size_t position) const {
    const auto found = last_uses.find(value);
    return found != last_uses.end() && found->second >= position;
  }

  ValueIds outputs;
  std::vector<const SourceNode*> nodes;
  ValueIds needs;  ///< What it uses and does not make: inputs, outer values and constants.
  std::unordered_map<ValueId, std::size_t> last_uses;
  std::size_t effects_end = 0;  ///< The position after the last node that has an effect.
  bool has_barrier = false;
};

}  // namespace supple::onnx
