#include "onnx/declarations.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "ops/attributes.hpp"

namespace supple::onnx {

TensorInfo describe(const ValueInfoProto& proto) {
  if (proto.other_kind != nullptr) fail<UnsupportedError>("{} values", proto.other_kind);
  TensorInfo info{std::string(proto.name)};
  std::span containers(proto.containers);
  const auto peel = [&](DataType type) {
    const bool is_next = !containers.empty() && containers[0] == type;
    if (is_next) containers = containers.subspan(1);
    return is_next;
  };
  info.may_be_none = peel(DataType::optional);
  std::vector<DataType> types;
  if (peel(DataType::sequence)) types = {DataType::sequence};
  if (peel(DataType::map))
    types.insert(types.end(), {DataType::map, ops::data_type_from_onnx(proto.key_type)});
  if (!containers.empty()) fail<UnsupportedError>("a {} inside a container", containers[0]);
  if (proto.type == 0) return info;
  types.push_back(ops::data_type_from_onnx(proto.type));
  info.dtype = types[0];
  info.holds.assign(types.begin() + 1, types.end());

  if (!proto.shape || !info.holds.empty()) return info;
  info.shape.emplace();
  for (const auto& [size, name] : *proto.shape) {
    if (size > max_size) fail<ModelError>("{} has an axis of size {}", quote(proto.name), size);
    info.shape->push_back({size >= 0 ? std::optional(size) : std::nullopt, std::string(name)});
  }
  return info;
}

ir::Declared declaration_of(const ValueInfoProto& proto) {
  ir::Declared declared{known_type(proto.type).value_or(DataType::float32)};
  if (!proto.shape) return declared;
  for (const auto& [size, name] : *proto.shape)
    declared.shape.push_back(std::clamp<int64_t>(size, 0, max_size));
  return declared;
}

std::optional<DataType> known_type(int64_t number) {
  return find_type(number) != nullptr ? std::optional(find_type(number)->type) : std::nullopt;
}

}  // namespace supple::onnx
