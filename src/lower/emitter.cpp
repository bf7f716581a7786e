#include "lower/emitter.hpp"

#include <stdexcept>
#include <utility>

namespace supple::lower {

void Emitter::enter(const ir::Graph* graph, runtime::Block* block) {
  graph_ = graph;
  block_ = block;
  close_region();
}

DraftRegion& Emitter::region() {
  if (!std::exchange(is_open_, true)) {
    block_->push_back({runtime::RunRegion{static_cast<int>(draft_.regions.size())}});
    draft_.regions.emplace_back();
  }
  return draft_.regions.back();
}

void Emitter::emit(const ir::Node& node) {
  const ir::Value result = node.outputs.at(0);
  // A product packs such a constant from its parts, so it is joined only if something else asks for it.
  if (node.as<ir::Concat>() != nullptr && !packable_parts(result).empty()) return;
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { this->lower(op, result); }) {
          define(result, lower(op, result));
        } else {
          throw std::logic_error("control flow has no kernel");
        }
      },
      node.operation);
}

Layout Emitter::layout(ir::Value value) {
  const std::optional<Layout>& known = layouts_[value.id()];
  return known ? *known : lower(std::get<ir::Concat>(value.producer()->operation), value);
}

void Emitter::define_in_slot(ir::Value value, runtime::SlotId slot, const Shape* padded) {
  const Shape& room = padded != nullptr ? *padded : value.shape();
  draft_.buffers.push_back({.bytes = product(room) * size_of(value.type()), .slot = slot});
  define(value, {static_cast<int>(draft_.buffers.size()) - 1, value.type(), value.shape(),
                 dense_strides(room, row_major(value.rank()))});
}

Layout Emitter::allocate(DataType type, const Shape& sizes, const Axes& order) {
  const int id = static_cast<int>(draft_.buffers.size());
  region().buffers.push_back(id);
  draft_.buffers.push_back({.bytes = product(sizes) * size_of(type),
                            .region = static_cast<int>(draft_.regions.size()) - 1,
                            .graph = graph_});
  return {id, type, sizes, dense_strides(sizes, order)};
}

}  // namespace supple::lower
