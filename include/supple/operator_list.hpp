#pragma once

#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace supple {

struct OperatorInfo {
  std::string domain;  ///< Empty for ONNX's default one.
  std::string name;
  int since = 1;         ///< The first opset of its domain at which it loads.
  bool on_host = false;  ///< Whether the host does its work, or some of it, whatever the model's device.
};

/// The operators that are built in, by domain and then by name.
std::vector<OperatorInfo> list_operators();

}  // namespace supple
#pragma GCC visibility pop
