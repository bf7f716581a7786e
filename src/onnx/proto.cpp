#include "onnx/proto.hpp"

#include <protozero/pbf_reader.hpp>

#include "base/error.hpp"

namespace supple::onnx {
namespace {

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

// A field is matched by its number and its wire type together, so one of the wrong type is skipped.
constexpr std::uint32_t varint(std::uint32_t number) { return protozero::tag_and_type(number, Wire::varint); }
constexpr std::uint32_t fixed32(std::uint32_t number) {
  return protozero::tag_and_type(number, Wire::fixed32);
}
constexpr std::uint32_t fixed64(std::uint32_t number) {
  return protozero::tag_and_type(number, Wire::fixed64);
}
constexpr std::uint32_t bytes(std::uint32_t number) {
  return protozero::tag_and_type(number, Wire::length_delimited);
}

std::string_view text(pbf_reader& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

template <class T, class Range>
void append(std::vector<T>& values, const Range& range) {
  for (const auto value : range) values.push_back(value);
}

std::string_view canonical_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

void read_pair(pbf_reader message, Pairs& pairs) {
  auto& [key, value] = pairs.emplace_back();
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): key = text(message); break;
      case bytes(2): value = text(message); break;
      default: message.skip();
    }
  }
}

void read_opset(pbf_reader message, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): domain = canonical_domain(text(message)); break;
      case varint(2): version = message.get_int64(); break;
      default: message.skip();
    }
  }
  opsets[domain] = std::max(opsets[domain], version);
}

TensorProto read_tensor(pbf_reader message) {
  TensorProto tensor;
  std::vector<pbf_reader> packed_floats;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1): tensor.shape.push_back(message.get_int64()); break;
      case bytes(1): append(tensor.shape, message.get_packed_int64()); break;
      case varint(2): tensor.type = message.get_int64(); break;
      case fixed32(4): tensor.floats.push_back(message.get_float()); break;
      case bytes(4):
        packed_floats.push_back(message);
        message.skip();
        break;
      case varint(5):
      case varint(7):
      case varint(11): tensor.integers.push_back(message.get_int64()); break;
      case bytes(5):
      case bytes(7):
      case bytes(11): append(tensor.integers, message.get_packed_int64()); break;
      case bytes(6): tensor.strings.push_back(text(message)); break;
      case bytes(8): tensor.name = text(message); break;
      case bytes(9): tensor.raw_data = text(message); break;
      case fixed64(10): tensor.doubles.push_back(message.get_double()); break;
      case bytes(10): append(tensor.doubles, message.get_packed_double()); break;
      case bytes(13): read_pair(message.get_message(), tensor.external_data); break;
      case varint(14): tensor.is_external = message.get_int64() == 1; break;
      default: message.skip();
    }
  }
  if (packed_floats.size() == 1 && tensor.floats.empty() && !tensor.raw_data && tensor.type == 1) {
    tensor.raw_data = text(packed_floats[0]);
  } else {
    for (pbf_reader& piece : packed_floats) append(tensor.floats, piece.get_packed_float());
  }
  return tensor;
}

TensorProto read_sparse_tensor(pbf_reader message) {
  TensorProto values;
  const auto layout = std::make_shared<SparseLayout>();
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): values = read_tensor(message.get_message()); break;
      case bytes(2): layout->indices = read_tensor(message.get_message()); break;
      case varint(3): layout->shape.push_back(message.get_int64()); break;
      case bytes(3): append(layout->shape, message.get_packed_int64()); break;
      default: message.skip();
    }
  }
  values.sparse = layout;
  return values;
}

ValueInfoProto::Dimension read_dimension(pbf_reader message) {
  ValueInfoProto::Dimension dimension;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1): dimension.size = message.get_int64(); break;
      case bytes(2): dimension.name = text(message); break;
      default: message.skip();
    }
  }
  return dimension;
}

void read_tensor_type(pbf_reader message, ValueInfoProto& info) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1): info.type = message.get_int64(); break;
      case bytes(2):
        info.shape.emplace();
        for (pbf_reader shape = message.get_message(); shape.next(1, Wire::length_delimited);) {
          info.shape->push_back(read_dimension(shape.get_message()));
        }
        break;
      default: message.skip();
    }
  }
}

void read_type(pbf_reader message, ValueInfoProto& info);

/// `item_field` is the one that has the type of what it holds.
void read_container_type(pbf_reader message, DataType container, std::uint32_t item_field,
                         ValueInfoProto& info) {
  require<ModelError>(std::ssize(info.containers) < max_depth, "types are nested more than {} deep",
                      max_depth);
  info.containers.push_back(container);
  while (message.next()) {
    if (message.tag_and_type() == bytes(item_field)) {
      read_type(message.get_message(), info);
    } else if (message.tag_and_type() == varint(1)) {
      info.key_type = message.get_int64();
    } else {
      message.skip();
    }
  }
}

void read_type(pbf_reader message, ValueInfoProto& info) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): read_tensor_type(message.get_message(), info); continue;
      case bytes(4): read_container_type(message.get_message(), DataType::sequence, 1, info); continue;
      case bytes(5): read_container_type(message.get_message(), DataType::map, 2, info); continue;
      case bytes(9): read_container_type(message.get_message(), DataType::optional, 1, info); continue;
      case bytes(7): info.other_kind = "opaque"; break;
      case bytes(8): info.other_kind = "sparse tensor"; break;
      default: break;
    }
    message.skip();
  }
}

ValueInfoProto read_value_info(pbf_reader message) {
  ValueInfoProto info;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): info.name = text(message); break;
      case bytes(2): read_type(message.get_message(), info); break;
      default: message.skip();
    }
  }
  return info;
}

GraphProto read_graph(pbf_reader message, int depth);

AttributeProto read_attribute(pbf_reader message, int depth) {
  AttributeProto attribute;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): attribute.name = text(message); break;
      case fixed32(2):
      case fixed32(7): attribute.real_values.push_back(message.get_float()); break;
      case bytes(7): append(attribute.real_values, message.get_packed_float()); break;
      case varint(3):
      case varint(8): attribute.integer_values.push_back(message.get_int64()); break;
      case bytes(8): append(attribute.integer_values, message.get_packed_int64()); break;
      case bytes(4):
      case bytes(9): attribute.text_values.push_back(text(message)); break;
      case bytes(5):
        attribute.tensor_value = std::make_unique<TensorProto>(read_tensor(message.get_message()));
        break;
      case bytes(6):
      case bytes(11): attribute.graph_values.push_back(read_graph(message.get_message(), depth + 1)); break;
      case bytes(22):
        attribute.tensor_value = std::make_unique<TensorProto>(read_sparse_tensor(message.get_message()));
        break;
      case varint(20): attribute.kind = message.get_int64(); break;
      case bytes(21): attribute.reference = text(message); break;
      default: message.skip();
    }
  }
  return attribute;
}

NodeProto read_node(pbf_reader message, int depth) {
  NodeProto node{{message.data().data(), message.data().size()}};
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): node.inputs.push_back(text(message)); break;
      case bytes(2): node.outputs.push_back(text(message)); break;
      case bytes(3): node.name = text(message); break;
      case bytes(4): node.op_type = text(message); break;
      case bytes(5): node.attributes.push_back(read_attribute(message.get_message(), depth)); break;
      case bytes(7): node.domain = canonical_domain(text(message)); break;
      case bytes(8): node.overload = text(message); break;
      default: message.skip();
    }
  }
  return node;
}

GraphProto read_graph(pbf_reader message, int depth) {
  require<ModelError>(depth <= max_depth, "graphs are nested more than {} deep", max_depth);
  GraphProto graph;
  const auto declare = [&](const ValueInfoProto& info) {
    graph.declared_types[info.name] = info.containers.empty() ? info.type : 0;
  };
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): graph.nodes.push_back(read_node(message.get_message(), depth)); break;
      case bytes(5): graph.initializers.push_back(read_tensor(message.get_message())); break;
      case bytes(11): graph.inputs.push_back(read_value_info(message.get_message())); break;
      case bytes(12): graph.outputs.push_back(read_value_info(message.get_message())); break;
      case bytes(13): declare(read_value_info(message.get_message())); break;
      case bytes(15): graph.initializers.push_back(read_sparse_tensor(message.get_message())); break;
      default: message.skip();
    }
  }
  for (const ValueInfoProto& output : graph.outputs) declare(output);
  return graph;
}

FunctionProto read_function(pbf_reader message) {
  FunctionProto function;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): function.name = text(message); break;
      case bytes(4): function.inputs.push_back(text(message)); break;
      case bytes(5): function.outputs.push_back(text(message)); break;
      case bytes(7): function.nodes.push_back(read_node(message.get_message(), 0)); break;
      case bytes(9): read_opset(message.get_message(), function.opsets); break;
      case bytes(10): function.domain = canonical_domain(text(message)); break;
      case bytes(11): function.defaults.push_back(read_attribute(message.get_message(), 0)); break;
      case bytes(13): function.overload = text(message); break;
      default: message.skip();
    }
  }
  return function;
}

ModelProto read_model(pbf_reader message) {
  ModelProto model;
  bool has_graph = false;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(7):
        model.graph = read_graph(message.get_message(), 0);
        has_graph = true;
        break;
      case bytes(8): read_opset(message.get_message(), model.opsets); break;
      case bytes(14): read_pair(message.get_message(), model.metadata); break;
      case bytes(25): model.functions.push_back(read_function(message.get_message())); break;
      default: message.skip();
    }
  }
  require<ModelError>(has_graph, "the file holds no graph: it is truncated, or not an ONNX model");
  require<ModelError>(!model.opsets.empty(), "the model names no opset: the file may be truncated");
  return model;
}

void refuse_foreign(std::string_view file) {
  require<ModelError>(!file.empty(), "the file is empty");
  require<ModelError>(!is_lfs_pointer(file),
                      "the file is a Git LFS pointer, not the data itself: run `git lfs pull`");
  static constexpr std::pair<std::string_view, const char*> signatures[] = {
      {"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint"},
      {"\x1f\x8b", "a gzip archive"},
      {"\x89HDF", "an HDF5 file"},
      {"\x93NUMPY", "a NumPy array"},
      {"GGUF", "a GGUF file"},
      {"<", "HTML or XML text"},
      {"{", "JSON text"}};
  for (const auto& [start, kind] : signatures) {
    require<ModelError>(!file.starts_with(start), "the file is not ONNX, but {}", kind);
  }
}

template <class Read>
auto parse(std::span<const std::byte> bytes, Read read) {
  const std::string_view file(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  refuse_foreign(file);
  try {
    return read(pbf_reader(file.data(), file.size()));
  } catch (const protozero::exception& error) {
    // ONNX writes a varint as field 1 first: a model's IR version, a tensor's first size.
    require<ModelError>(file[0] == '\x08', "the file is not ONNX");
    const bool ends_early = dynamic_cast<const protozero::end_of_buffer_exception*>(&error) != nullptr;
    fail<ModelError>("the file is {}",
                     ends_early ? "truncated: it ends inside a field" : "damaged, or not ONNX");
  }
}

}  // namespace

ModelProto parse_model(std::span<const std::byte> bytes) { return parse(bytes, read_model); }
TensorProto parse_tensor(std::span<const std::byte> bytes) { return parse(bytes, read_tensor); }

}  // namespace supple::onnx
