// The shape of a program: its inputs and outputs, and the steps between its regions.

#include "lower/lower.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "lower/emitter.hpp"
#include "lower/placement.hpp"
#include "lower/sizes.hpp"

namespace supple::lower {
namespace {

using ir::Value;
using runtime::BaseKind;
using runtime::SlotId;

/// Where a graph leaves one of its outputs.
struct Target {
  SlotId slot = runtime::no_base;
  bool needs_label = true;
};

int64_t count_uses(const ir::Graph& graph, Value value) {
  int64_t count = std::ranges::count(graph.outputs, value);
  for (const ir::Node* node : graph.nodes) {
    count += std::ranges::count(node->inputs, value);
    for (const ir::Graph& inner : node->graphs) count += count_uses(inner, value);
  }
  return count;
}

void count_concat_uses(const ir::Graph& graph, std::map<const ir::Node*, int>& uses) {
  const auto count = [&](const ir::Values& values) {
    for (const Value value : values) {
      if (value && value.as<ir::Concat>() != nullptr) ++uses[value.producer()];
    }
  };
  count(graph.outputs);
  for (const ir::Node* node : graph.nodes) {
    count(node->inputs);
    for (const ir::Graph& inner : node->graphs) count_concat_uses(inner, uses);
  }
}

/// The `Concat` nodes that are only a part of another in the same region.
std::set<const ir::Node*> inner_concats(const ir::Graph& graph) {
  constexpr int deepest = 8;
  std::map<const ir::Node*, int> uses;
  count_concat_uses(graph, uses);
  std::set<const ir::Node*> inner;
  std::map<const ir::Node*, int> depths;  // Of this region's.
  for (const ir::Node* node : graph.nodes) {
    if (node->has_effects()) depths.clear();
    if (node->as<ir::Concat>() == nullptr) continue;
    int& depth = depths[node];
    for (const Value part : node->inputs) {
      const auto found = depths.find(part.producer());
      if (found == depths.end() || found->second == deepest || uses[found->first] > 1) continue;
      inner.insert(found->first);
      depth = std::max(depth, found->second + 1);
    }
  }
  return inner;
}

class Lowering {
 public:
  Lowering(ir::Module& module, const Options& options)
      : module_(module), options_(options), draft_{.program = *program_}, emitter_(draft_) {}

  void add_inputs() {
    const ir::Graph& graph = module_.graph();
    for (const ir::Parameter& parameter : module_.parameters()) {
      runtime::Program::Input& input = program_->inputs.emplace_back();
      input.slot = draft_.add_slot(BaseKind::input);
      input.type = parameter.value.type();
      for (const Dim size : parameter.sizes) input.sizes.push_back(size.symbol().value_or(-1));
      receive(parameter.value, input.slot);
    }
    for (const auto& [input, output] : options_.carried) {
      program_->bases[program_->inputs[input].slot] = BaseKind::state;
      try_append(graph, graph.inputs[input], program_->inputs[input], output);
    }
    guards_ = module_.guards();
  }

  std::shared_ptr<const runtime::Program> run(const ir::Graph& graph, runtime::Device& device) {
    draft_.used_symbols.resize(module_.symbols().count());
    program_->is_on_gpu = !device.shares_host_memory();
    std::vector<Target> targets;
    for (int i = 0; i < std::ssize(graph.outputs); ++i) {
      targets.push_back({draft_.add_slot(BaseKind::output)});
      program_->outputs.push_back(
          {targets.back().slot, appended_outputs_.contains(i), graph.outputs[i].opaque()});
    }
    lower_graph(graph, program_->main, targets);
    assemble(draft_, device);

    SizeCompiler guard(program_->guard.program, draft_.used_symbols);
    runtime::Register& all = program_->guard.result = guard.compile(1);
    for (const Dim condition : guards_) all = guard.emit(math::IntegerOp::min, all, guard.compile(condition));
    for (const auto& [input, length] : appended_lengths_) input->appended_length = compile(length);
    for (std::size_t i = 0; i < program_->inputs.size(); ++i) {
      std::vector<int> symbols;
      for (const Dim element : module_.parameters()[i].elements) symbols.push_back(*element.symbol());
      const auto is_used = [&](int symbol) -> bool { return draft_.used_symbols[symbol]; };
      if (std::ranges::any_of(symbols, is_used)) program_->inputs[i].elements = std::move(symbols);
    }
    for (int i = 0; i < module_.symbols().count(); ++i)
      program_->symbol_names.push_back(module_.symbols().name(i));
    if (program_->is_on_gpu) keep_control_on_device(*program_);
    return program_;
  }

 private:
  void try_append(const ir::Graph& graph, Value past, runtime::Program::Input& input, int output) {
    const Value last = graph.outputs[output];
    const auto* scatter = last.as<ir::Scatter>();
    const bool fills_gaps = scatter != nullptr && scatter->fills_gaps && count_uses(graph, past) == 1 &&
                            count_uses(graph, last.input(0)) == 1;
    const Value present = fills_gaps ? last.input(0) : last;
    const auto* concat = present.as<ir::Concat>();
    if (concat == nullptr || present.input(0) != past || !present.size(concat->axis).known_at_entry()) return;
    Shape room = past.shape();
    room[concat->axis] = module_.symbols().add_late({0, max_size});
    input.append_axis = concat->axis;
    input.capacity_symbol = *room[concat->axis].symbol();
    emitter_.define_in_slot(past, input.slot, &room);
    slots_.erase(past.id());
    appended_lengths_.emplace_back(&input, present.size(concat->axis));
    appended_outputs_.insert(output);
    appends_.insert({present.producer(), last.producer()});
  }

  runtime::SizeExpression compile(Dim dim) {
    runtime::SizeExpression expression;
    expression.result = SizeCompiler(expression.program, draft_.used_symbols).compile(dim);
    return expression;
  }

  template <class Action>
  void add_step(Action action) {
    emitter_.close_region();
    block_->push_back({std::move(action)});
  }

  /// `inputs` has the slots of the graph's own inputs, unless it is the main one.
  void lower_graph(const ir::Graph& graph, runtime::Block& block, const std::vector<Target>& targets,
                   const std::vector<SlotId>& inputs = {}) {
    const ir::Graph* const outer_graph = std::exchange(graph_, &graph);
    runtime::Block* const outer_block = std::exchange(block_, &block);
    emitter_.enter(graph_, block_);
    for (std::size_t i = 0; i < inputs.size(); ++i) receive(graph.inputs[i], inputs[i]);

    std::map<int, SlotId> destinations;
    for (std::size_t i = 0; i < graph.outputs.size(); ++i)
      destinations.emplace(graph.outputs[i].id(), targets[i].slot);
    const std::set<const ir::Node*> deferred = inner_concats(graph);
    for (const ir::Node* node : graph.nodes) {
      if (!deferred.contains(node)) lower_node(*node, destinations);
    }

    for (int i = 0; i < std::ssize(graph.outputs); ++i) {
      if (outer_graph == nullptr && appended_outputs_.contains(i)) {
        label(graph.outputs[i], targets[i].slot);
      } else {
        deliver(graph.outputs[i], targets[i], true);
      }
    }
    graph_ = outer_graph;
    block_ = outer_block;
    emitter_.enter(graph_, block_);
  }

  void lower_node(const ir::Node& node, const std::map<int, SlotId>& destinations) {
    emitter_.origins = node.origins;
    if (!node.has_effects()) return appends_.contains(&node) ? emitter_.append(node) : emitter_.emit(node);
    if (node.as<ir::Random>() != nullptr) return emitter_.emit(node);
    if (node.as<ir::Require>() != nullptr) return emitter_.region().requirements.push_back(&node);
    if (const auto* op = node.as<ir::Read>()) return lower_read(node, *op);
    if (const auto* op = node.as<ir::Loop>()) return lower_loop(node, *op);
    if (const auto* op = node.as<ir::Prefetch>()) return emitter_.prefetch(*op, node.inputs[0]);
    if (const auto* op = node.as<ir::Settle>()) {
      return emitter_.settle(*op, node.inputs, [&](Value value) { return slots_.at(value.id()); });
    }
    if (const auto* op = node.as<ir::GetStatus>()) return emitter_.get_status(*op, node.outputs[0]);
    if (const auto* op = node.as<ir::ClearStatus>()) return emitter_.clear_status(*op);
    if (node.as<ir::StatusArea>() != nullptr)
      return emitter_.define_in_slot(node.outputs[0], runtime::status_base);
    if (node.as<ir::Barrier>() != nullptr) {
      for (std::size_t i = 0; i < node.inputs.size(); ++i)
        emitter_.define(node.outputs[i], emitter_.layout(node.inputs[i]));
      return;
    }
    if (const auto* op = node.as<ir::Ask>()) {
      bound_.insert(*op->result.symbol());
      return emitter_.ask(node);
    }

    // A result that the graph passes on is made in its final place.
    const auto place = [&](Value output) {
      const auto destination = destinations.find(output.id());
      return destination != destinations.end() ? destination->second : draft_.add_slot();
    };
    if (node.as<ir::Custom>() != nullptr) return lower_custom(node, place);
    std::vector<SlotId> outputs;
    for (const Value output : node.outputs) outputs.push_back(place(output));
    if (const auto* op = node.as<ir::If>()) {
      lower_if(node, *op, outputs);
    } else {
      runtime::Call call{options_.resume(*node.as<ir::Resume>()), program_->call_count++, {}, outputs};
      for (const Value input : node.inputs) call.inputs.push_back(expose(input));
      add_step(std::move(call));
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) receive(node.outputs[i], outputs[i]);
  }

  void lower_custom(const ir::Node& node, const Emitter::SlotOf& place) {
    std::vector<std::pair<Value, SlotId>> sized_late;
    emitter_.custom(node, [&](Value value) {
      return value.producer() == &node ? sized_late.emplace_back(value, place(value)).second
                                       : slots_.at(value.id());
    });
    if (!sized_late.empty()) emitter_.close_region();
    for (const auto& [value, slot] : sized_late) receive(value, slot);
  }

  void lower_read(const ir::Node& node, const ir::Read& op) {
    runtime::ReadElements read{expose(node.inputs[0]), {}, join(node.origins)};
    for (const Dim symbol : op.symbols) read.symbols.push_back(*symbol.symbol());
    bound_.insert(read.symbols.begin(), read.symbols.end());
    add_step(std::move(read));
  }

  void lower_if(const ir::Node& node, const ir::If& op, const std::vector<SlotId>& outputs) {
    std::vector<Target> targets;
    for (const SlotId slot : outputs) targets.push_back({slot});
    runtime::Branch branch{compile(op.choice), std::vector<runtime::Block>(node.graphs.size())};
    for (std::size_t i = 0; i < node.graphs.size(); ++i)
      lower_graph(node.graphs[i], branch.blocks[i], targets);
    add_step(std::move(branch));
  }

  void lower_loop(const ir::Node& node, const ir::Loop& op) {
    const ir::Graph& body = node.graphs[0];
    runtime::Repeat loop{
        .trips = compile(op.trips), .counter = draft_.add_slot(), .origins = join(node.origins)};
    std::vector<SlotId> inputs{loop.counter};
    std::vector<Target> targets;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const Value state = body.inputs[i + 1];
      const bool changes = state.opaque() || state.shape() != node.inputs[i].shape();
      const auto [current, next] = loop.states.emplace_back(draft_.add_slot(), draft_.add_slot());
      deliver(node.inputs[i], {current, changes}, false);
      inputs.push_back(current);
      targets.push_back({next, changes});
    }
    for (const Value stack : std::span(node.outputs).subspan(node.inputs.size())) {
      targets.push_back(
          {loop.stacks
               .emplace_back(draft_.add_slot(), draft_.add_slot(), stack.type(),
                             stack.opaque() ? constants(stack.shape()).value() : Tensor::Shape{0})
               .element});
    }
    lower_graph(body, loop.body, targets, inputs);
    loop.continues = compile(op.continues);

    std::vector<SlotId> outputs;
    for (const auto& state : loop.states) outputs.push_back(state.current);
    for (const auto& stack : loop.stacks) outputs.push_back(stack.stack);
    add_step(std::move(loop));
    for (std::size_t i = 0; i < outputs.size(); ++i) receive(node.outputs[i], outputs[i]);
  }

  /// Takes up a value that a slot holds, and binds those of its sizes that are new symbols.
  void receive(Value value, SlotId slot) {
    slots_[value.id()] = slot;
    if (value.opaque()) return;
    emitter_.define_in_slot(value, slot);
    runtime::BindSizes bind{slot};
    for (int axis = 0; axis < value.rank(); ++axis) {
      const auto symbol = value.size(axis).symbol();
      if (symbol && !value.size(axis).known_at_entry() && bound_.insert(*symbol).second) {
        bind.axis_and_symbol.emplace_back(axis, *symbol);
      }
    }
    if (!bind.axis_and_symbol.empty()) add_step(std::move(bind));
  }

  /// Leaves a value in a slot, dense and row-major. With `may_share`, nothing overwrites the slot while the
  /// value is in use, so the value's own kernel can write there.
  void deliver(Value value, const Target& target, bool may_share) {
    const auto held = slots_.find(value.id());
    if (held != slots_.end() && held->second == target.slot) return;
    if (value.opaque()) return add_step(runtime::Forward{held->second, target.slot});
    if (value.producer() != nullptr) emitter_.origins = value.producer()->origins;
    Layout layout = emitter_.layout(value);
    const Buffer& buffer = draft_.buffers[layout.buffer];
    const bool is_whole = is_dense(layout, row_major(layout.rank())) && layout.offset == 0 &&
                          buffer.bytes == value.count() * size_of(value.type());
    if (!may_share || !is_whole || buffer.graph != graph_ || buffer.slot != runtime::no_base) {
      layout = emitter_.clone(layout, row_major(layout.rank()));
    }
    draft_.buffers[layout.buffer].slot = target.slot;
    if (target.needs_label) label(value, target.slot);
  }

  void label(Value value, SlotId slot) {
    emitter_.region().labels.push_back({slot, value.type(), value.shape()});
  }

  /// A slot from which a step can take the value, with its type and shape.
  SlotId expose(Value value) {
    if (const auto held = slots_.find(value.id()); held != slots_.end()) {
      if (!value.opaque()) label(value, held->second);
      return held->second;
    }
    const SlotId slot = draft_.add_slot();
    deliver(value, {slot}, true);
    return slot;
  }

  ir::Module& module_;
  const Options& options_;
  std::shared_ptr<runtime::Program> program_ = std::make_shared<runtime::Program>();
  Draft draft_;
  Emitter emitter_;
  const ir::Graph* graph_ = nullptr;
  runtime::Block* block_ = nullptr;
  std::vector<Dim> guards_;
  std::map<int, SlotId> slots_;  // Of the values that fill one, by id.
  std::set<int> bound_;          // The symbols that some step binds.
  std::set<const ir::Node*> appends_;
  std::set<int> appended_outputs_;
  std::vector<std::pair<runtime::Program::Input*, Dim>> appended_lengths_;
};

/// The nodes that `values` need, in an order in which they can run.
std::vector<ir::Node*> ancestors(std::span<const Value> values) {
  std::vector<ir::Node*> nodes;
  std::set<const ir::Node*> seen;
  std::vector<std::pair<ir::Node*, bool>> stack;
  for (const Value value : values) stack.emplace_back(value.producer(), false);
  while (!stack.empty()) {
    const auto [node, is_ready] = stack.back();
    stack.pop_back();
    if (is_ready) nodes.push_back(node);
    if (is_ready || !seen.insert(node).second) continue;
    stack.emplace_back(node, true);
    for (const Value input : node->inputs) {
      if (input) stack.emplace_back(input.producer(), false);
    }
  }
  return nodes;
}

}  // namespace

std::shared_ptr<const runtime::Program> lower(ir::Module& module, runtime::Device& device,
                                              const Options& options) {
  Lowering lowering(module, options);
  lowering.add_inputs();
  return lowering.run(module.graph(), device);
}

std::shared_ptr<const runtime::Program> lower_constants(std::span<const Value> values,
                                                        runtime::Device& device) {
  const ir::Graph graph{.nodes = ancestors(values), .outputs = {values.begin(), values.end()}};
  return Lowering(values[0].module(), {}).run(graph, device);
}

}  // namespace supple::lower
