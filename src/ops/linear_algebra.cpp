// Matrix products and determinants.

#include <cmath>

#include "ops/slicing.hpp"

namespace supple::ops {
namespace {

using namespace ir;

Values matmul_operator(const Call& call) { return {matmul(call[0], call[1])}; }

Expansion gemm_operator(Attributes& attributes) {
  const float alpha = attributes.real("alpha", 1);
  const float beta = attributes.real("beta", 1);
  const bool transposes_a = attributes.flag("transA");
  const bool transposes_b = attributes.flag("transB");
  const bool needs_matrix = attributes.opset() < 29;
  return [=](const Call& call) -> Values {
    const DataType type = call[0].type();
    require_type(call[1], type, "B");
    require_type(call[2], type, "C");
    if (needs_matrix) require_rank(call[0], 2, "A");
    require_rank(call[1], 2, "B");
    const Value a = transposes_a && call[0].rank() > 1 ? transpose_matrices(call[0]) : call[0];
    const Value b = transposes_b ? transpose_matrices(call[1]) : call[1];
    Value y = matmul(widen(a), widen(b));
    // Integers are scaled by a fraction in float64, so that only the sum is rounded.
    const auto is_whole = [](float factor) { return factor >= 0 && factor == std::floor(factor); };
    if (!is_whole(alpha) || !is_whole(beta)) y = widen_to_floats(y);
    y = scaled(y, alpha);
    if (call[2] && beta != 0) y = y + fit(scaled(cast(call[2], y.type()), beta), y.shape());
    return {cast(y, type)};
  };
}

/// Each group that is used takes one product, of just the rows that choose it.
Expansion grouped_matmul_operator(Attributes& attributes) {
  return [transposes = attributes.flag("transB")](const Call& call) -> Values {
    Module& module = call.module;
    const DataType type = call[0].type();
    require_rank(call[0], 2, "input");
    require_rank(call[1], 3, "weights");
    require_rank(call[2], 2, "group_indices");
    require_type(call[1], type, "weights");
    require_type(call[3], type, "bias");
    const Value x = widen_floats(call[0]);
    const Value weights = transposes ? transpose_matrices(call[1]) : call[1];
    const Dim groups = weights.size(0);
    const Dim columns = weights.size(2);
    const Dim choices = call[2].size(1);
    module.unify(x.size(1), weights.size(1), "cannot multiply {} by {}", {x.shape(), weights.shape()});
    require_within(call[2], 0, groups - 1, "group_indices");
    const Value chosen =
        flatten_from(cast(with_shape(call[2], {x.size(0), choices}, "group_indices"), DataType::int64), 0);

    const Value chooses = cast(is_equal(positions(module, groups, 0, 2), chosen), DataType::int32);
    const Value counts = reduce(chooses, Reducer::sum, {1});
    const Value is_used = is_less(0, squeeze(counts, 1));
    const Value used = squeeze(locate(is_used), 0);
    const Dim most = max(module.read_scalar(reduce(counts, Reducer::max, {0})), 0);
    const Values products = for_each_step(module, used.size(0), {}, [&](Value trip, const Values&) {
      const Value group = take(used, trip, 0);
      const Value rows = squeeze(locate(is_equal(chosen, group)), 0) / number(module, max(choices, 1));
      const Value matrix = squeeze(slice(weights, 0, module.read_scalar(group), 1), 0);
      return Trip{.elements = {crop(matmul(take(x, rows, 0), widen(matrix)), 0, 0, most)}};
    });

    const Value slots = accumulate(cast(is_used, DataType::int32), {Reducer::sum, 0, true});
    const Value earlier = accumulate(chooses, {Reducer::sum, 1, true});
    const Value places = gather(earlier, {Gather::indexed, 0}, {chosen}, chosen.shape());
    Value y = gather(products[0], {Gather::indexed, Gather::indexed, 1},
                     {unsqueeze(take(slots, chosen, 0), 1), unsqueeze(places, 1)}, {chosen.size(0), columns});
    if (call[3]) y = y + widen(take(with_shape(call[3], {groups, columns}, "bias"), chosen, 0));
    return {cast(reshape(y, {x.size(0), choices, columns}), type)};
  };
}

/// Gauss's elimination with partial pivoting. In float64, a product of pivots has room to come back.
Values det_operator(const Call& call) {
  Module& module = call.module;
  require_rank_at_least(call[0], 2, "X");
  const Shape batch = sizes(call[0], 0, call[0].rank() - 2);
  const Dim count = product(batch);
  const Dim size = call[0].size(-1);
  if (size == 0 && call[0].size(-2) == 0) return {filled(module, call[0].type(), 1, batch)};
  const Value square = with_shape(widen_floats(call[0]), join({batch, {size, size}}), "X");
  const Values start{reshape(cast(square, DataType::float64), {count, size, size}),
                     filled(module, DataType::float64, 1, {count, 1, 1})};
  const Values end = for_each_step(module, size, start, [&](Value trip, const Values& state) {
    const Value row = positions(module, size, 1, 3);
    const auto column_of = [&](Value matrix) { return take(matrix, reshape(trip, {1}), 2); };
    const Value magnitudes = where(is_less(row, trip), -1, apply(Formula::Abs, column_of(state[0])));
    const Value best = reduce(magnitudes, Reducer::arg_max, {1});
    const Value pivot_row = gather_along(state[0], best, 1, {count, 1, size});
    const Value pivot = column_of(pivot_row);
    const Value rest = gather_along(state[0], where(is_equal(row, best), trip, row), 1, state[0].shape());
    const Value factors = column_of(rest) / where(is_equal(pivot, 0), 1, pivot);
    return Trip{{rest - factors * pivot_row, state[1] * where(is_equal(best, trip), pivot, -pivot)}};
  });
  return {cast(reshape(end[1], batch), call[0].type())};
}

}  // namespace

void add_linear_algebra(Registry& ops) {
  ops.add("MatMul", {.inputs = 2}, matmul_operator);
  ops.add("Gemm", {.inputs = 2, .optional = 1}, gemm_operator);
  ops.add("GroupedMatMul", {.since = 29, .inputs = 3, .optional = 1}, grouped_matmul_operator);
  ops.add("Det", {.since = 11}, det_operator);
}

}  // namespace supple::ops
