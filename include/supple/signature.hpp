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
};

}  // namespace supple
