// The kernels of the float status.

#include <algorithm>

#include "lower/emitter.hpp"

namespace supple::lower {
namespace {

constexpr math::Address status_address{0, runtime::status_base};

void set_view(DraftLaunch& launch, math::Settle::View& field, const Layout& layout) {
  const Axes order = memory_order(layout);
  const Walk walk = coalesced({permuted(layout.sizes, order), {permuted(layout.strides, order)}});
  field.type = layout.type;
  launch.set(field.sizes, walk.sizes);
  launch.read(field.elements, layout, walk.strides[0]);
}

}  // namespace

void Emitter::settle(const ir::Settle& op, const ir::Values& inputs, const SlotOf& slot_of) {
  // A constant may be held only in a packed form, so the kernel asks for its bytes if it ever needs them.
  std::vector<Layout> operands;
  std::vector<Layout> constants;
  std::vector<runtime::SlotId> slots;
  for (const ir::Value input : std::span(inputs).subspan(op.results.size())) {
    if (input.opaque()) {
      slots.push_back(slot_of(input));
      continue;
    }
    for (const ir::Value part : layouts_[input.id()] ? ir::Values{input} : input.producer()->inputs) {
      const Layout place = layout(part);
      (draft_.buffers[place.buffer].weight ? constants : operands).push_back(place);
    }
  }

  auto [launch, kernel] = start<math::Settle>(Dim(1));
  kernel.status = status_address;
  launch.replayable = std::ranges::none_of(inputs, [](ir::Value input) { return input && input.opaque(); });
  for (std::size_t i = 0; math::Settle::Result & result : launch.resize(kernel.results, op.results.size())) {
    result = {op.results[i].source, op.results[i].watch, op.results[i].origin};
    const ir::Value value = inputs[i++];
    if (value && value.opaque()) result.view.elements.address.base = slot_of(value);
    if (value && !value.opaque()) set_view(launch, result.view, layout(value));
  }
  const std::span views = launch.resize(kernel.operands, operands.size() + slots.size());
  for (std::size_t i = 0; i < operands.size(); ++i) set_view(launch, views[i], operands[i]);
  for (std::size_t i = 0; i < slots.size(); ++i) views[operands.size() + i].elements.address.base = slots[i];
  for (std::size_t i = 0;
       math::Settle::Constant & constant : launch.resize(kernel.constants, constants.size())) {
    constant = {draft_.program.weights.emplace_back(draft_.buffers[constants[i].buffer].weight).get(),
                constants[i].type};
    ++i;
  }
}

void Emitter::get_status(const ir::GetStatus& op, ir::Value result) {
  const Layout output = allocate(result.type(), result.shape(), {0});
  auto [launch, kernel] = start<math::GetStatus>(output);
  kernel = {status_address, op.debug};
  launch.write(kernel.output, output);
  define(result, output);
}

void Emitter::clear_status(const ir::ClearStatus& op) {
  start<math::ClearStatus>(Dim(1)).second = {status_address, op.debug};
}

}  // namespace supple::lower
