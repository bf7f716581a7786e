#pragma once

#include <map>
#include <tuple>

#include "onnx/proto.hpp"

namespace supple::onnx {

/// No model has more nodes, once its functions are inlined.
inline constexpr int64_t max_nodes = 10'000'000;

/// The functions that a model defines.
class Functions {
 public:
  /// Throws `ModelError` if one that is used calls itself, or if inlining would pass a limit.
  explicit Functions(const ModelProto& model);

  /// The function that a node calls, if any.
  const FunctionProto* find(const NodeProto& node) const;

 private:
  int64_t inlined_size(const std::vector<NodeProto>& nodes, int depth);

  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*> by_name_;
  std::map<const FunctionProto*, int64_t> sizes_;  // -1 while it is being counted.
};

}  // namespace supple::onnx
