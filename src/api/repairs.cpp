#include "api/repairs.hpp"

#include <algorithm>

namespace supple::api {
namespace {

/// A node and all that it depends on, the nearest first.
std::vector<math::Origin> upstream_of(math::Origin origin, const onnx::SourceModel& source) {
  std::unordered_map<onnx::ValueId, const onnx::SourceNode*> producers;
  std::vector<const onnx::SourceNode*> found;
  for (const onnx::SourceGraph& graph : source.graphs) {
    for (const onnx::SourceNode& node : graph.nodes) {
      for (const onnx::ValueId output : node.outputs) producers[output] = &node;
      if (node.label.c_str() == origin) found.push_back(&node);
    }
  }
  producers.erase(onnx::absent);
  std::vector<math::Origin> origins;
  for (std::size_t i = 0; i < found.size(); ++i) {
    const onnx::SourceNode& node = *found[i];
    origins.push_back(node.label.c_str());
    for (const onnx::ValueIds* used : {&node.inputs, &node.captures}) {
      for (const onnx::ValueId value : *used) {
        if (auto producer = producers.extract(value)) found.push_back(producer.mapped());
      }
    }
  }
  return origins;
}

}  // namespace

bool Repairs::add(std::span<const math::FloatStatus::Fault> faults, int generation,
                  const onnx::SourceModel& source) {
  if (faults.empty()) return false;
  const std::lock_guard lock(mutex_);
  if (generation != generation_) return true;  // Another run's repair may be all that is needed.
  for (const auto& [origin, bits] : faults) {
    if ((bits & math::overflow) != 0) overflowed_.insert(origin);
  }
  // With no overflow to blame, a division by zero or a NaN may come from an operand that underflowed. Nothing
  // says where, so each try reaches twice as far back.
  if (std::ssize(overflowed_) == generation && (faults[0].bits & math::overflow) == 0) {
    const std::size_t goal = std::max<std::size_t>(2 * overflowed_.size(), 4);
    for (const math::Origin origin : upstream_of(faults[0].origin, source)) {
      if (overflowed_.size() < goal) overflowed_.insert(origin);
    }
  }
  generation_.store(static_cast<int>(overflowed_.size()), std::memory_order_release);
  return generation != generation_;
}

}  // namespace supple::api
