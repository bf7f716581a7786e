// Operators that make a tensor from a few numbers.

#include <array>
#include <numbers>

#include "base/memory.hpp"
#include "ops/common.hpp"

namespace supple::ops {
namespace {

using namespace ir;

Expansion constant_of_shape_operator(Attributes& attributes) {
  const auto value = attributes.find<Tensor>("value");
  if (value) require<ModelError>(value->size() == 1, "value has {} elements, but needs one", value->size());
  return [=](const Call& call) -> Values {
    const Value element =
        value ? constant(call.module, Tensor(value->type(), {}, value->data(), value->owner()))
              : scalar(call.module, DataType::float32, 0);
    return {expand(element, read_sizes(call[0]))};
  };
}

Value integer_range(Value start, Value limit, Value delta) {
  Module& module = start.module();
  const Dim first = module.read_scalar(start);
  const Dim step = module.read_scalar(delta);
  module.require(not_equal(step, 0), "delta cannot be 0");
  Dim count = ceil_divide(module.read_scalar(limit) - first, step);
  if (!module.assume(less_equal(0, count))) count = max(count, 0);
  Value range = iota(module, count);
  if (step != 1) range = range * number(module, step);
  return first != 0 ? range + number(module, first) : range;
}

Value float_range(Value start, Value limit, Value delta) {
  Module& module = start.module();
  const Value steps = ir::apply(Formula::Max, apply(Formula::Ceil, (limit - start) / delta), 0);
  const Value is_valid = is_at_most(steps, max_size) & is_less(0, apply(Formula::Abs, delta));
  const Dim count = module.read_scalar(cast(where(is_valid, steps, -1), DataType::int64));
  module.require(less_equal(0, count), "start, limit and delta do not give a finite range");
  return cast(iota(module, count), start.type()) * delta + start;
}

Expansion range_operator(Attributes& attributes) {
  const bool precise = attributes.type("stash_type") == DataType::float64;
  return [=](const Call& call) -> Values {
    const DataType type = call[0].type();
    require<ModelError>(type != DataType::boolean, "Range is not defined for bool");
    const auto argument = [&](int index, const char* name) {
      require_type(call[index], type, name);
      const Value x = as_scalar(call[index], name);
      return !is_float(type) ? x : precise && size_of(type) == 2 ? cast(x, DataType::float64) : widen(x);
    };
    const auto range = is_float(type) ? float_range : integer_range;
    return {cast(range(argument(0, "start"), argument(1, "limit"), argument(2, "delta")), type)};
  };
}

Expansion eye_like_operator(Attributes& attributes) {
  const auto type = attributes.type("dtype");
  const int64_t k = attributes.integer("k", 0);
  return [=](const Call& call) -> Values {
    const Value x = call[0];
    require_rank(x, 2, "input");
    const Value diagonal = diagonals(call.module, x.size(0), x.size(1));
    return {cast(is_equal(diagonal, number(call.module, k)), type.value_or(x.type()))};
  };
}

Expansion one_hot_operator(Attributes& attributes) {
  const int64_t named_axis = attributes.integer("axis", -1);
  const bool counts_from_end = attributes.opset() >= 11;
  return [=](const Call& call) -> Values {
    Module& module = call.module;
    const int rank = call[0].rank() + 1;
    const int axis = resolve_axis(named_axis, rank);
    const Dim depth = module.read_scalar(cast(as_scalar(call[1], "depth"), DataType::int64));
    module.require(less_equal(0, depth), "depth cannot be negative, as {} is", {depth});
    const Value values = with_shape(call[2], {2}, "values");
    Value indices = unsqueeze(as_category(call[0]), axis);
    if (counts_from_end) indices = where(is_less(indices, 0), indices + number(module, depth), indices);
    const Value is_hot = is_equal(indices, positions(module, depth, axis, rank));
    return {where(is_hot, slice(values, 0, 1, 1), slice(values, 0, 0, 1))};
  };
}

/// A window that is `terms[0] - terms[1] * cos(angle) + terms[2] * cos(2 * angle)` over one turn.
Expansion cosine_window(Attributes& attributes, std::array<double, 3> terms) {
  const DataType type = attributes.type("output_datatype").value_or(DataType::float32);
  const bool periodic = attributes.flag("periodic", true);
  return [=](const Call& call) -> Values {
    Module& module = call.module;
    const Dim size = read_sizes(as_scalar(call[0], "size"))[0];
    const Value period = number(module, periodic ? size : size - 1, DataType::float64);
    const Value angle = cast(iota(module, size), DataType::float64) * (2 * std::numbers::pi) / period;
    const Value window = terms[0] - apply(Formula::Cos, angle) * terms[1];
    return {cast(terms[2] == 0 ? window : window + apply(Formula::Cos, angle * 2) * terms[2], type)};
  };
}

Expansion hann_window_operator(Attributes& attributes) { return cosine_window(attributes, {0.5, 0.5}); }
Expansion blackman_window_operator(Attributes& attributes) {
  return cosine_window(attributes, {0.42, 0.5, 0.08});
}

Expansion hamming_window_operator(Attributes& attributes) {
  if (attributes.opset() < 29) return cosine_window(attributes, {25.0 / 46, 21.0 / 46});
  return cosine_window(attributes, {attributes.real("alpha", 0.54f), attributes.real("beta", 0.46f)});
}

}  // namespace

void add_generators(Registry& ops) {
  ops.add("ConstantOfShape", {.since = 9}, constant_of_shape_operator);
  ops.add("Range", {.since = 11, .inputs = 3}, range_operator);
  ops.add("EyeLike", {.since = 9}, eye_like_operator);
  ops.add("OneHot", {.since = 9, .inputs = 3}, one_hot_operator);
  ops.add("HannWindow", {.since = 17}, hann_window_operator);
  ops.add("HammingWindow", {.since = 17}, hamming_window_operator);
  ops.add("BlackmanWindow", {.since = 17}, blackman_window_operator);
}

}  // namespace supple::ops
