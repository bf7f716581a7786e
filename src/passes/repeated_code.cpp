#include <unordered_set>

#include "passes/dims.hpp"
#include "passes/passes.hpp"

namespace supple::passes {
namespace {

using namespace ir;

struct Hash {
  std::size_t operator()(Value value) const {
    const Node& node = *value.producer();
    std::uint64_t hash = node.operation.index();
    const auto mix = [&](std::uint64_t word) { hash = (hash ^ hash >> 29 ^ word) * 0x9e3779b97f4a7c15; };
    for (const Value input : node.inputs) mix(input ? input.id() : -1);
    for_each_dim(node, [&](Dim dim) { mix(dim.key().first), mix(dim.key().second); });
    if (const auto* op = node.as<Constant>()) mix(reinterpret_cast<std::uintptr_t>(op->weight.get()));
    if (const auto* op = node.as<Map>()) {
      for (const math::Instruction& step : op->tape) mix(static_cast<int>(step.formula)), mix(step.bits);
    }
    return hash;
  }
};

struct Same {
  bool operator()(Value a, Value b) const {
    return a.producer()->inputs == b.producer()->inputs &&
           a.producer()->operation == b.producer()->operation && a.type() == b.type() &&
           a.shape() == b.shape();
  }
};

}  // namespace

Rule merge_repeats() {
  return [seen = std::unordered_set<Value, Hash, Same>()](Value value, const Uses& uses) mutable {
    const auto [earlier, is_new] = seen.insert(value);
    if (is_new) return Value();
    if (uses.is_visible(*earlier)) return *earlier;
    seen.erase(earlier);
    seen.insert(value);
    return Value();
  };
}

}  // namespace supple::passes
