// Sources, views and copies.

#include <algorithm>

#include "ir/axis_groups.hpp"
#include "lower/emitter.hpp"
#include "math/selection.hpp"

namespace supple::lower {
namespace {

using ir::Value;

/// The order closest to the layout's own in which it can be reshaped to `sizes`, so that channels-last data
/// stays so. Axes that merge lie together, where the innermost of them that moves was.
Axes order_for_reshape(const Layout& layout, const Shape& sizes) {
  auto groups = ir::group_axes(layout.sizes, sizes);
  if (!groups) return row_major(layout.rank());
  const Axes own = memory_order(layout);
  const auto depth = [&](const ir::AxisGroup& group) {
    const auto moves = [&](int axis) { return layout.strides[axis] != 0; };
    const bool any_moves = std::ranges::any_of(group.from, moves);
    return own.rend() - std::find_if(own.rbegin(), own.rend(), [&](int axis) {
             return std::ranges::contains(group.from, axis) && (moves(axis) || !any_moves);
           });
  };
  std::ranges::sort(*groups, {}, depth);
  Axes order = row_major(layout.rank());
  std::erase_if(order, [&](int axis) { return layout.sizes[axis] != 1; });
  for (const ir::AxisGroup& group : *groups) order.insert(order.end(), group.from.begin(), group.from.end());
  return order;
}

/// Fills in all but the addresses of the data and of the output, which has `shape`.
void set_route(DraftLaunch& launch, math::Gather& route, const Layout& data, const Axes& sources,
               const std::vector<Layout>& indices, const Shape& shape) {
  Walk walk{shape, {Shape(shape.size())}};
  Axes indexed;
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (const int source = sources[axis]; source != ir::Gather::indexed) {
      walk.strides[0][source] = walk.strides[0][source] + data.strides[axis];
    } else {
      indexed.push_back(axis);
    }
  }
  for (const Layout& values : indices) walk.strides.push_back(values.strides);
  walk = coalesced(walk);

  route.width = size_of(data.type);
  launch.set(route.sizes, walk.sizes);
  launch.set(route.data.strides, walk.strides[0]);
  for (std::size_t i = 0; math::Gather::Index & index : launch.resize(route.indices, indices.size())) {
    launch.read(index.values, indices[i], walk.strides[i + 1]);
    index.type = indices[i].type;
    launch.set(index.extent, data.sizes[indexed[i]]);
    launch.set(index.stride, data.strides[indexed[i]]);
    ++i;
  }
}

}  // namespace

Layout Emitter::lower(const ir::Constant& op, Value result) {
  const auto [entry, is_new] = weight_buffers_.emplace(op.weight.get(), draft_.buffers.size());
  if (is_new) draft_.buffers.push_back({.bytes = op.weight->size_in_bytes(), .weight = op.weight});
  return {entry->second, result.type(), result.shape(),
          dense_strides(result.shape(), row_major(result.rank()))};
}

Layout Emitter::lower(const ir::Literal& op, Value result) {
  Layout output = allocate(result.type(), result.shape(), row_major(result.rank()));
  auto [launch, kernel] = start<math::Write>(output);
  launch.set(kernel.values, op.elements);
  launch.write(kernel.output, output);
  return output;
}

Layout Emitter::lower(const ir::Iota& /*op*/, Value result) {
  Layout output = allocate(result.type(), result.shape(), {0});
  auto [launch, kernel] = start<math::Iota>(output);
  launch.set(kernel.count, result.size(0));
  launch.write(kernel.output, output);
  return output;
}

Layout Emitter::lower(const ir::Reshape& /*op*/, Value result) {
  const Layout source = layout(result.input(0));
  if (auto view = reshaped(source, result.shape())) return *std::move(view);
  return reshaped(clone(source, order_for_reshape(source, result.shape())), result.shape()).value();
}

Layout Emitter::lower(const ir::Expand& /*op*/, Value result) {
  return expanded(layout(result.input(0)), result.shape());
}

Layout Emitter::lower(const ir::Transpose& op, Value result) {
  return transposed(layout(result.input(0)), op.order);
}

Layout Emitter::lower(const ir::Slice& op, Value result) {
  return sliced(layout(result.input(0)), op.axis, op.start, result.size(op.axis), op.step);
}

Layout Emitter::lower(const ir::Concat& /*op*/, Value result) {
  Value lead = result;
  while (lead && !layouts_[lead.id()]) {
    const ir::Values& parts = lead.producer()->inputs;
    const auto found = std::ranges::find(parts, ir::Depends::data, &Value::depends);
    lead = found != parts.end() ? *found : Value();
  }
  const Axes order = lead ? memory_order(layout(lead)) : row_major(result.rank());
  Layout output = allocate(result.type(), result.shape(), order);
  copy_parts(result, 0, output);
  return output;
}

void Emitter::append(const ir::Node& node) {
  const Value result = node.outputs[0];
  Layout whole = layout(node.inputs[0]);
  whole.sizes = result.shape();
  node.as<ir::Scatter>() != nullptr ? scatter_into(whole, result) : copy_parts(result, 1, whole);
  define(result, whole);
}

void Emitter::copy_parts(Value result, std::size_t first, const Layout& target) {
  const int axis = result.as<ir::Concat>()->axis;
  Dim position = 0;
  for (std::size_t i = 0; const Value part : result.producer()->inputs) {
    const Layout place = sliced(target, axis, position, part.size(axis));
    position = position + part.size(axis);
    if (i++ < first) continue;
    if (layouts_[part.id()]) {
      copy(layout(part), place);
      continue;
    }
    const ir::Origins outer = origins;
    std::ranges::copy_if(part.producer()->origins, std::back_inserter(origins),
                         [&](std::string_view origin) { return !std::ranges::contains(outer, origin); });
    copy_parts(part, 0, place);
    origins = outer;
  }
}

std::vector<Layout> Emitter::index_layouts(std::span<const Value> indices, const Shape& shape) {
  std::vector<Layout> layouts;
  for (const Value values : indices) layouts.push_back(expanded(layout(values), shape));
  return layouts;
}

Layout Emitter::lower(const ir::Gather& op, Value result) {
  const Layout data = layout(result.input(0));
  const auto indices = index_layouts(std::span(result.producer()->inputs).subspan(1), result.shape());
  Layout output = allocate(result.type(), result.shape(), row_major(result.rank()));
  auto [launch, kernel] = start<math::Gather>(output);
  launch.is_sparse = true;
  launch.read(kernel.data.address, data);
  set_route(launch, kernel, data, op.sources, indices, result.shape());
  launch.write(kernel.output, output);
  return output;
}

Layout Emitter::lower(const ir::Scatter&, Value result) {
  Layout output = clone(layout(result.input(0)), row_major(result.rank()));
  scatter_into(output, result);
  return output;
}

void Emitter::scatter_into(const Layout& output, Value result) {
  const ir::Scatter& op = *result.as<ir::Scatter>();
  const Layout updates = dense(result.input(1));
  const auto indices = index_layouts(std::span(result.producer()->inputs).subspan(2), updates.sizes);
  auto [launch, kernel] = start<math::Scatter>(updates);
  kernel = {.combines = op.reducer.has_value(),
            .reducer = op.reducer.value_or(math::Reducer{}),
            .type = result.type()};
  launch.read(kernel.route.output, updates);
  set_route(launch, kernel.route, output, op.sources, indices, updates.sizes);
  launch.write(kernel.route.data.address, output);
}

void Emitter::copy(const Layout& source, const Layout& target) {
  const Axes order = memory_order(target);
  const Walk walk = coalesced(
      {permuted(target.sizes, order), {permuted(source.strides, order), permuted(target.strides, order)}});
  auto [launch, kernel] = start<math::Copy>(target);
  kernel.width = size_of(target.type);
  launch.set(kernel.sizes, walk.sizes);
  launch.read(kernel.source, source, walk.strides[0]);
  launch.write(kernel.target, target, walk.strides[1]);
}

Layout Emitter::clone(const Layout& source, const Axes& order) {
  Layout target = allocate(source.type, source.sizes, order);
  copy(source, target);
  return target;
}

Layout Emitter::dense(const Layout& source, const Axes& order) {
  return is_dense(source, order) ? source : clone(source, order);
}

}  // namespace supple::lower
