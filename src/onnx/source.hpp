#pragma once

// A model as the file has it, checked and with names resolved. It no longer points into the file, and every
// variant is built from it.

#include <deque>
#include <map>
#include <unordered_map>

#include <supple/signature.hpp>

#include "onnx/tensors.hpp"
#include "ops/registry.hpp"

namespace supple::onnx {

/// Values are numbered across all the graphs of a model.
using ValueId = int;
using ValueIds = std::vector<ValueId>;
inline constexpr ValueId absent = -1;

struct SourceNode {
  std::string name;  ///< Its first output's, if it has none.
  std::string op_type;
  std::string label;     ///< The two together, safe to print.
  ops::Effect effect{};  ///< The strongest, of itself and its graphs.
  bool takes_containers = false;
  ValueIds inputs;
  ValueIds captures;  ///< The outer values that its graphs use.
  ValueIds outputs;
  ops::Expansion expand;
};

struct SourceGraph : ops::Body {
  ValueIds inputs;
  std::vector<SourceNode> nodes;  ///< Sorted.
  ValueIds outputs;
};

struct SourceModel {
  std::deque<SourceGraph> graphs;  ///< The main one first.
  std::unordered_map<ValueId, StoredTensor> constants;
  int value_count = 0;
  int64_t node_count = 0;

  /// One for each of the main graph's inputs and outputs. An input that is also a constant is optional.
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::map<std::string, std::string> metadata;
};

/// Throws `ModelError` for a bad file, and one `UnsupportedError` for everything that Supple lacks.
SourceModel import_model(const std::shared_ptr<const MappedFile>& file, TensorReader& tensors,
                         const ops::Registry& operators);

}  // namespace supple::onnx
