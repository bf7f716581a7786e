#include <algorithm>

#include "base/error.hpp"
#include "ir/build.hpp"
#include "ir/form.hpp"

namespace supple::ir {
namespace {

/// A nested graph that cannot be right fails only the runs that enter it.
void fill(Module& module, Graph& graph, const std::function<Values()>& make) {
  const Origins origins = module.origins;
  const Module::Scope scope(module, graph);
  try {
    graph.outputs = make();
  } catch (const ModelError& error) {
    module.origins = origins;
    module.emit(Require{0, verbatim(error.what()), {}}, {});
    graph.fails = true;
  }
  module.origins = origins;
}

}  // namespace

Values branch(Module& module, Dim choice, const std::vector<std::function<Values()>>& branches) {
  for (std::size_t i = 0;; ++i) {
    const auto taken =
        i + 1 == branches.size() ? true : module.decide(equal(choice, static_cast<int64_t>(i)));
    if (!taken) break;
    if (*taken) return branches[i]();
  }

  const int first_local = module.symbols().count();
  std::vector<Graph> graphs(branches.size());
  std::optional<std::vector<Form>> forms;
  for (std::size_t i = 0; i < branches.size(); ++i) {
    fill(module, graphs[i], branches[i]);
    const Values& outputs = graphs[i].outputs;
    if (graphs[i].fails) continue;
    if (!forms) {
      forms.emplace();
      for (const Value output : outputs) forms->emplace_back(output, first_local);
    }
    require<ModelError>(forms->size() == outputs.size(), "the branches have {} and {} outputs", forms->size(),
                        outputs.size());
    for (std::size_t k = 0; k < outputs.size(); ++k) (*forms)[k].admit(Form(outputs[k], first_local));
  }
  if (!forms) module.require(0, graphs[0].nodes.back()->as<Require>()->message);  // Every branch fails.

  Node& node = module.emit(If{choice}, {});
  node.graphs = std::move(graphs);
  for (const Form& form : *forms) form.make(module, &node);
  return node.outputs;
}

Values loop(Module& module, Dim trips, Values states, const std::function<Trip(Value, const Values&)>& body,
            std::span<const Declared> elements, const void* identity) {
  const int first_local = module.symbols().count();
  std::vector<Form> forms;
  for (const Value state : states) forms.emplace_back(state, first_local);

  if (const auto seen = module.changing_sizes.find(identity); seen != module.changing_sizes.end()) {
    for (std::size_t i = 0; i < std::min(forms.size(), seen->second.size()); ++i)
      forms[i].admit(seen->second[i]);
  }

  // Suppose that the states keep their shapes, and build the body again with more room while they do not.
  Graph graph;
  Trip trip;
  for (bool changed = true; changed;) {
    graph = {.inputs = {module.add_value(nullptr, DataType::int64, {})}};
    for (const Form& form : forms) graph.inputs.push_back(form.make(module, nullptr));
    trip = {};
    fill(module, graph, [&] {
      trip = body(graph.inputs[0], {graph.inputs.begin() + 1, graph.inputs.end()});
      Values outputs = trip.states;
      outputs.insert(outputs.end(), trip.elements.begin(), trip.elements.end());
      return outputs;
    });
    changed = false;
    for (std::size_t i = 0; i < trip.states.size(); ++i)
      changed |= forms.at(i).admit(Form(trip.states[i], first_local));
  }

  if (identity != nullptr) {
    auto& seen = module.changing_sizes[identity] = {};
    for (const Form& form : forms) seen.push_back(form.changing());
  }

  Node& node = module.emit(Loop{trips, trip.continues}, std::move(states));
  for (const Form& form : forms) form.make(module, &node);
  const Dim length = trip.continues == 1 ? max(trips, 0) : module.symbols().add_late({0, max_size});
  for (std::size_t i = 0; i < (graph.fails ? elements.size() : trip.elements.size()); ++i) {
    if (graph.fails || trip.elements[i].opaque()) {
      const Declared declared = i < elements.size() ? elements[i] : Declared();
      Shape empty{0};
      empty.insert(empty.end(), declared.shape.begin(), declared.shape.end());
      module.add_opaque(&node, declared.type, std::move(empty));
    } else {
      Form form(trip.elements[i], first_local);
      form.sizes.insert(form.sizes.begin(), length);
      form.make(module, &node);
    }
  }
  node.graphs.push_back(std::move(graph));
  return node.outputs;
}

}  // namespace supple::ir
