// Launches that have effects: prefetching, and calls to the application.

#include <algorithm>

#include "lower/emitter.hpp"

namespace supple::lower {

using ir::Value;

namespace {

bool is_replayable(const CustomNode& node, const runtime::Program& program) {
  const Operator& op = node.op;
  return op.replayable && op.pure && !op.blocking && op.inline_inputs.empty() &&
         (!program.is_on_gpu || runtime::runs_on_gpu(op));
}

}  // namespace

void Emitter::prefetch(const ir::Prefetch& op, Value x) {
  const Layout view = layout(x);
  const Buffer& buffer = draft_.buffers[view.buffer];
  const Dim first = view.offset * size_of(x.type()) + op.offset;
  const Dim available = max(buffer.bytes - first, 0);
  auto [launch, kernel] = start<math::Prefetch>(op.bytes);
  if (buffer.weight) {
    kernel.weight = draft_.program.weights.emplace_back(buffer.weight).get();
    launch.set(kernel.weight_offset, first);
  } else {
    launch.read(kernel.source, {view.buffer, DataType::uint8, {min(op.bytes, available)}, {1}, first});
  }
  launch.set(kernel.bytes, op.bytes);
  launch.set(kernel.available, available);
}

std::vector<Emitter::DraftPort> Emitter::input_ports(const ir::Node& node, const SlotOf& slot_of) {
  std::vector<DraftPort> ports;
  for (const Value input : node.inputs) {
    if (!input) {
      ports.emplace_back();
    } else if (input.opaque()) {
      ports.push_back({.form = {std::nullopt, Sizing::opaque}, .slot = slot_of(input)});
    } else {
      ports.push_back({{input.type(), Sizing::exact, input.shape()}, dense(input)});
    }
  }
  return ports;
}

void Emitter::set_ports(DraftLaunch& launch, math::Array<runtime::Port>& field,
                        const std::vector<DraftPort>& ports, bool written) {
  for (std::size_t i = 0; runtime::Port & port : launch.resize(field, ports.size())) {
    const auto& [form, place, slot] = ports[i++];
    port.address.base = slot;
    port.type = form.type;
    port.sizing = form.sizing;
    launch.set(port.shape, form.shape);
    if (place) written ? launch.write(port.address, *place) : launch.read(port.address, *place);
  }
}

template <class Kind>
void Emitter::call_out(const std::shared_ptr<const CustomNode>& node, const std::vector<DraftPort>& inputs,
                       const std::vector<DraftPort>& outputs, Dim workspace_bytes, int index) {
  auto [launch, kernel] = start<Kind>(Dim(1));
  kernel.node = draft_.program.custom_nodes.emplace_back(node).get();
  kernel.index = index;
  launch.set(kernel.workspace_bytes, workspace_bytes);
  set_ports(launch, kernel.inputs, inputs, false);
  set_ports(launch, kernel.outputs, outputs, true);
  launch.late_outputs = static_cast<int>(
      std::ranges::count_if(outputs, [](const DraftPort& port) { return port.slot != runtime::no_base; }));
  launch.is_on_host = draft_.program.is_on_gpu && !runtime::runs_on_gpu(node->op);
  launch.replayable = is_replayable(*node, draft_.program) && launch.late_outputs == 0;
}

/// On a GPU, a call that cannot be replayed is a region by itself, so that the launches around it can be.
void Emitter::custom(const ir::Node& node, const SlotOf& slot_of) {
  const ir::Custom& op = *node.as<ir::Custom>();
  const std::vector<DraftPort> inputs = input_ports(node, slot_of);
  const bool stands_alone = draft_.program.is_on_gpu && !is_replayable(*op.node, draft_.program);
  if (stands_alone) close_region();
  std::vector<DraftPort> outputs;
  for (const ir::Custom::Result& form : op.results) outputs.push_back({form});
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    const Value output = node.outputs[i];
    if (outputs[i].form.sizing != Sizing::exact) {
      outputs[i].slot = slot_of(output);
    } else {
      define(output,
             outputs[i].place.emplace(allocate(output.type(), output.shape(), row_major(output.rank()))));
    }
  }
  switch (op.phase) {
    case ir::Custom::Phase::whole:
      call_out<runtime::RunCustom>(op.node, inputs, outputs, op.workspace_bytes, 0);
      break;
    case ir::Custom::Phase::start:
      events_[&node] = draft_.program.event_count++;
      call_out<runtime::StartCustom>(op.node, inputs, outputs, op.workspace_bytes, events_[&node]);
      break;
    case ir::Custom::Phase::wait:
      call_out<runtime::WaitCustom>(op.node, {}, outputs, 0, events_.at(op.start));
      break;
  }
  if (stands_alone) close_region();
}

void Emitter::ask(const ir::Node& node) {
  const ir::Ask& op = *node.as<ir::Ask>();
  std::vector<DraftPort> inputs = input_ports(node, nullptr);
  for (std::size_t i = 0; i < inputs.size(); ++i)
    inputs[i].form = {op.forms[i].first, Sizing::exact, op.forms[i].second};
  if (draft_.program.is_on_gpu) close_region();
  call_out<runtime::AskCondition>(op.node, inputs, {}, 0, *op.result.symbol());
  close_region();
}

}  // namespace supple::lower
