#include "onnx/schedule.hpp"

#include <algorithm>
#include <unordered_set>

namespace supple::onnx {

Schedule::Schedule(const SourceGraph& graph, ValueIds wanted) : outputs(std::move(wanted)) {
  std::unordered_set<ValueId> live(outputs.begin(), outputs.end());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    std::size_t used = 0;
    for (const ValueId output : node->outputs) used += live.erase(output);
    if (used == 0 && node->effect == ops::Effect::none) continue;
    nodes.push_back(&*node);
    live.insert(node->inputs.begin(), node->inputs.end());
    live.insert(node->captures.begin(), node->captures.end());
    live.erase(absent);
  }
  std::ranges::reverse(nodes);
  needs.assign(live.begin(), live.end());
  std::ranges::sort(needs);

  last_uses.reserve(nodes.size() + needs.size());
  for (std::size_t position = 0; position < nodes.size(); ++position) {
    const SourceNode& node = *nodes[position];
    for (const ValueIds* used : {&node.inputs, &node.captures}) {
      for (const ValueId value : *used) last_uses[value] = position;
    }
    if (node.effect != ops::Effect::none) effects_end = position + 1;
    has_barrier = has_barrier || node.effect == ops::Effect::barrier;
  }
  for (const ValueId output : outputs) last_uses[output] = nodes.size();
  last_uses.erase(absent);
}

}  // namespace supple::onnx
