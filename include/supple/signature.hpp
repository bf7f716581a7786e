#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <supple/data_type.hpp>

namespace supple {

/// An axis as the file declares it: with a fixed size, a name, or neither.
struct Dimension {
  std::optional<std::int64_t> size;
  std::string name;
};

/// An input or output as the file declares it. Only an input's type, rank and fixed sizes are binding.
struct TensorInfo {
  std::string name;
  std::optional<DataType> dtype;                ///< An input always has one.
  std::optional<std::vector<Dimension>> shape;  ///< Nothing if the rank is not declared.
  /// For a sequence, the type of its tensors; for a map, that of its keys and that of its values; for a
  /// sequence of maps, `DataType::map` and then those two.
  std::vector<DataType> holds;
  bool may_be_none = false;  ///< ONNX's optional type. No value is a null `Tensor`.
};

/// "float32", "sequence(map(string, float32))", "optional(int64)" and so on, or "?" if the file does not say.
inline std::string type_name(const TensorInfo& info) {
  std::string name = info.may_be_none ? "optional(" : "";
  name += info.dtype ? name_of(*info.dtype) : "?";
  std::size_t depth = info.may_be_none ? 1 : 0;
  for (std::size_t i = 0; i < info.holds.size(); ++i) {
    const bool opens = i == 0 || is_container(info.holds[i - 1]);
    depth += opens ? 1 : 0;
    name.append(opens ? "(" : ", ").append(name_of(info.holds[i]));
  }
  return name.append(depth, ')');
}

}  // namespace supple
