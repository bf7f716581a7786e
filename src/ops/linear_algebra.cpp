// Matrix products.

#include <cmath>

#include "ops/common.hpp"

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

}  // namespace

void add_linear_algebra(Registry& ops) {
  ops.add("MatMul", {.inputs = 2}, matmul_operator);
  ops.add("Gemm", {.inputs = 2, .optional = 1}, gemm_operator);
}

}  // namespace supple::ops
