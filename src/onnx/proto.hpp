#pragma once

// The messages of onnx.proto that Supple reads. Their strings and bytes point into the file.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <supple/data_type.hpp>

namespace supple::onnx {

using std::int64_t;

/// Graphs and functions nest no deeper.
inline constexpr int max_depth = 64;

using Pairs = std::vector<std::pair<std::string_view, std::string_view>>;
using Opsets = std::map<std::string_view, int64_t>;

struct SparseLayout;

struct TensorProto {
  std::string_view name;
  int64_t type = 0;
  std::vector<int64_t> shape;
  std::optional<std::string_view> raw_data;  ///< Also floats that are packed in one piece.
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;
  std::vector<std::string_view> strings;
  bool is_external = false;
  Pairs external_data;
  /// If set, the tensor is sparse, and the other fields are of its stored values.
  std::shared_ptr<const SparseLayout> sparse;
};

struct SparseLayout {
  TensorProto indices;
  std::vector<int64_t> shape;
};

struct GraphProto;

struct AttributeProto {
  enum Kind {
    undefined,
    real,
    integer,
    text,
    tensor,
    graph,
    reals,
    integers,
    texts,
    tensors,
    graphs,
    sparse_tensor,
    sparse_tensors,
    type
  };
  std::string_view name;
  std::string_view reference;  ///< In a function: the caller's attribute that this stands for.
  int64_t kind = undefined;
  std::vector<float> real_values;
  std::vector<int64_t> integer_values;
  std::vector<std::string_view> text_values;
  std::unique_ptr<TensorProto> tensor_value;
  std::vector<GraphProto> graph_values;
};

struct NodeProto {
  std::string_view serialized;
  std::string_view name;
  std::string_view domain;
  std::string_view op_type;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct ValueInfoProto {
  struct Dimension {
    int64_t size = -1;
    std::string_view name;
  };
  std::string_view name;
  const char* other_kind = nullptr;  ///< If it is neither a dense tensor nor containers of such.
  std::vector<DataType> containers;  ///< The outermost first. The other fields are of what is innermost.
  int64_t key_type = 0;
  int64_t type = 0;
  std::optional<std::vector<Dimension>> shape;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  std::unordered_map<std::string_view, int64_t> declared_types;  ///< Of the outputs and other values.
};

struct FunctionProto {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> defaults;
  std::vector<NodeProto> nodes;
  Opsets opsets;
};

struct ModelProto {
  Opsets opsets;
  GraphProto graph;
  std::vector<FunctionProto> functions;
  Pairs metadata;
};

inline bool is_lfs_pointer(std::string_view file) { return file.starts_with("version https://git-lfs"); }

/// These throw `ModelError`, which says what the bytes are instead where that can be told.
ModelProto parse_model(std::span<const std::byte> bytes);
TensorProto parse_tensor(std::span<const std::byte> bytes);

}  // namespace supple::onnx
