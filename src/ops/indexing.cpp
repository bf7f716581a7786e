// Operators that pick elements by their positions.

#include "ops/common.hpp"

namespace supple::ops {
namespace {

using namespace ir;

Expansion gather_operator(Attributes& attributes) {
  return [axis = attributes.integer("axis", 0)](const Call& call) -> Values {
    return {take(call[0], call[1], resolve_axis(axis, call[0].rank()))};
  };
}

Expansion gather_elements_operator(Attributes& attributes) {
  return [axis = attributes.integer("axis", 0)](const Call& call) -> Values {
    const Value data = call[0];
    const Value indices = call[1];
    const int indexed = resolve_axis(axis, data.rank());
    require_indices_inside(indices, data, indexed);
    return {gather_along(data, indices, indexed, indices.shape())};
  };
}

Expansion gather_nd_operator(Attributes& attributes) {
  return [batch_dims = attributes.integer("batch_dims", 0)](const Call& call) -> Values {
    constexpr const char* message = "the indices {} do not fit the data {} with batch_dims={}";
    Module& module = call.module;
    const Value data = call[0];
    const Value indices = call[1];
    const std::vector<Detail> details{indices.shape(), data.shape(), batch_dims};
    module.require(0 <= batch_dims && batch_dims < std::min(data.rank(), indices.rank()) ? 1 : 0, message,
                   details);
    const int batch = static_cast<int>(batch_dims);
    const int64_t length = module.specialize(indices.size(-1));
    module.require(1 <= length && length <= data.rank() - batch ? 1 : 0, message, details);
    for (int axis = 0; axis < batch; ++axis)
      module.unify(data.size(axis), indices.size(axis), message, details);

    const int last = indices.rank() - 1;
    const Shape tuples = sizes(indices, 0, last);
    const Shape rest = sizes(data, batch + static_cast<int>(length));
    Axes sources = axis_range(0, batch);
    Values components;
    for (int64_t i = 0; i < length; ++i) {
      sources.push_back(Gather::indexed);
      components.push_back(reshape(slice(indices, last, i, 1), join({tuples, Shape(rest.size(), 1)})));
    }
    for (int i = 0; i < std::ssize(rest); ++i) sources.push_back(last + i);
    return {gather(data, sources, components, join({tuples, rest}))};
  };
}

Expansion trilu_operator(Attributes& attributes) {
  return [upper = attributes.flag("upper", true)](const Call& call) -> Values {
    const Value x = call[0];
    require_rank_at_least(x, 2, "input");
    require_type(call[1], DataType::int64, "k");
    const Dim rows = x.size(-2);
    const Value columns = iota(call.module, x.size(-1));
    // Where the diagonal crosses each row. Past the corners, a larger k changes nothing but could overflow.
    Value crossing = positions(call.module, rows, 0, 2);
    if (call[1]) {
      crossing = crossing + clip(as_scalar(call[1], "k"), number(call.module, -1 * rows),
                                 number(call.module, x.size(-1)));
    }
    return {where(upper ? is_at_most(crossing, columns) : is_at_most(columns, crossing), x, 0)};
  };
}

Expansion reverse_sequence_operator(Attributes& attributes) {
  const int64_t batch_axis = attributes.integer("batch_axis", 1);
  const int64_t time_axis = attributes.integer("time_axis", 0);
  require<ModelError>((time_axis == 0 || time_axis == 1) && batch_axis == 1 - time_axis,
                      "batch_axis and time_axis must be 0 and 1, not {} and {}", batch_axis, time_axis);
  return [time = static_cast<int>(time_axis)](const Call& call) -> Values {
    const Value x = call[0];
    require_rank_at_least(x, 2, "input");
    require_type(call[1], DataType::int64, "sequence_lens");
    const Value lengths = along(with_shape(call[1], {x.size(1 - time)}, "sequence_lens"), 1 - time, x.rank());
    require_within(lengths, 0, x.size(time), "sequence_lens");
    const Value step = positions(call.module, x.size(time), time, x.rank());
    const Value source = where(is_less(step, lengths), lengths - 1 - step, step);
    return {gather_along(x, source, time, x.shape())};
  };
}

/// Each position of the cache looks for the element of the update that lands on it.
Expansion tensor_scatter_operator(Attributes& attributes) {
  const int64_t named_axis = attributes.integer("axis", -2);
  const bool circular = attributes.choice("mode", {"linear", "circular"}) == 1;
  return [=](const Call& call) -> Values {
    Module& module = call.module;
    const Value cache = call[0];
    const int axis = resolve_axis(named_axis, cache.rank());
    require<ModelError>(axis != 0, "axis cannot be 0, which is the batch");
    require_type(call[1], cache.type(), "update");
    require_rank(call[1], cache.rank(), "update");
    const Dim count = call[1].size(axis);
    const Dim capacity = cache.size(axis);
    const Value update = with_shape(call[1], with_size(cache, axis, count), "update");
    module.require(less_equal(count, capacity), "the update {} is longer than the cache {}",
                   {update.shape(), cache.shape()});
    if (!call[2]) return {concat({update, slice(cache, axis, count, capacity - count)}, axis)};

    require_type(call[2], DataType::int64, "write_indices");
    const Value starts = with_shape(call[2], {cache.size(0)}, "write_indices");
    if (!circular) require_within(starts, 0, capacity - count, "write_indices");
    const Value place = positions(module, capacity, axis, cache.rank());
    const Value offset =
        ir::apply(Formula::Mod, place - along(starts, 0, cache.rank()), number(module, max(capacity, 1)));
    const Value source =
        where(is_less(offset, number(module, count)), offset + number(module, capacity), place);
    return {gather_along(concat({cache, update}, axis), source, axis, cache.shape())};
  };
}

}  // namespace

void add_indexing(Registry& ops) {
  ops.add("Gather", {.inputs = 2}, gather_operator);
  ops.add("GatherElements", {.since = 11, .inputs = 2}, gather_elements_operator);
  ops.add("GatherND", {.since = 11, .inputs = 2}, gather_nd_operator);
  ops.add("Trilu", {.since = 14, .optional = 1}, trilu_operator);
  ops.add("ReverseSequence", {.since = 10, .inputs = 2}, reverse_sequence_operator);
  ops.add("TensorScatter", {.since = 24, .inputs = 2, .optional = 1}, tensor_scatter_operator);
}

}  // namespace supple::ops
