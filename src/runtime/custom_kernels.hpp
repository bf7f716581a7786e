#pragma once

// The kernels that call the application's own code. They are the same for every device.

#include <algorithm>

#include "base/custom_node.hpp"
#include "runtime/device.hpp"

namespace supple::runtime {

/// A dense tensor as lowering knows it.
struct Port {
  /// Absent for an input that is, or of which only the shape is wanted. For all that is not `exact`, a slot.
  math::Address address;
  std::optional<DataType> type;
  Sizing sizing{};
  math::Array<int64_t> shape;  ///< The largest if `bounded`; only its length counts if `unbounded`.
};

struct Ports {
  const CustomNode* node = nullptr;
  math::Array<Port> inputs;
  math::Array<Port> outputs;
  int64_t workspace_bytes = 0;
  int index = 0;  ///< The frame's event for a blocking operator; the symbol that a condition binds.
};

struct RunCustom : Ports {
  static constexpr const char* name = "custom";
};

/// Only the types and shapes of its outputs are given.
struct StartCustom : Ports {
  static constexpr const char* name = "start";
};

/// It has no inputs.
struct WaitCustom : Ports {
  static constexpr const char* name = "wait";
};

struct AskCondition : Ports {
  static constexpr const char* name = "condition";
};

/// Whether a model on a GPU hands the operator tensors that are there.
inline bool runs_on_gpu(const Operator& op) {
  return std::ranges::find(op.devices, "cuda") != op.devices.end();
}

void add_custom_kernels(KernelRegistry& registry, Device& device);

}  // namespace supple::runtime
