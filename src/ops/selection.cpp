// Operators that pick elements by their values.

#include "ops/common.hpp"

namespace supple::ops {
namespace {

using namespace ir;

Values non_zero(const Call& call) { return {locate(cast(call[0], DataType::boolean))}; }

Expansion compress_operator(Attributes& attributes) {
  return [named_axis = attributes.find<int64_t>("axis")](const Call& call) -> Values {
    require_rank_at_least(call[0], 1, "input");
    require_rank(call[1], 1, "condition");
    require_type(call[1], DataType::boolean, "condition");
    const Value x = named_axis ? call[0] : flatten_from(call[0], 0);
    return {take(x, squeeze(locate(call[1]), 0), resolve_axis(named_axis.value_or(0), x.rank()))};
  };
}

Expansion top_k_operator(Attributes& attributes) {
  const int64_t named_axis = attributes.integer("axis", -1);
  const Top how{attributes.flag("largest", true), attributes.flag("sorted", true)};
  const auto k = attributes.opset() < 10 ? std::optional(attributes.get<int64_t>("k")) : std::nullopt;
  return [=](const Call& call) -> Values {
    const Value x = call[0];
    const int axis = resolve_axis(named_axis, x.rank());
    const int last = x.rank() - 1;
    require<ModelError>(k || call[1], "the input K is missing");
    require_type(call[1], DataType::int64, "K");
    const Dim count = k ? *k : call.module.read_scalar(call[1]);
    const Value positions = move_axis(top(move_axis(x, axis, last), count, how), last, axis);
    return {gather_along(x, positions, axis, positions.shape()), positions};
  };
}

}  // namespace

void add_selection(Registry& ops) {
  ops.add("NonZero", {.since = 9}, non_zero);
  ops.add("Compress", {.since = 9, .inputs = 2}, compress_operator);
  ops.add("TopK", {.optional = 1, .outputs = 2}, top_k_operator);
}

}  // namespace supple::ops
