#include "passes/passes.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;

/// What `value` is the first or the second half of along `axis`, or null.
Value whole_of(Value value, int axis, int half) {
  const auto* op = value.as<Slice>();
  if (op == nullptr || op->axis != axis || op->step != 1) return {};
  const Dim size = value.size(axis);
  return op->start == size * half && value.input(0).size(axis) == size * 2 ? value.input(0) : Value();
}

}  // namespace

Value match_rotation(Value value, const Uses&) {
  const auto* op = value.as<Concat>();
  if (op == nullptr || value.producer()->inputs.size() != 2 || value.type() != DataType::float32 ||
      formula_of(value.input(0)) != math::Formula::Neg) {
    return {};
  }
  const int axis = op->axis;
  const Value x = whole_of(value.input(1), axis, 0);
  if (!x || x != whole_of(value.input(0).input(0), axis, 1) || x.rank() >= max_rank) return {};

  Shape halves = value.input(1).shape();
  halves.insert(halves.begin() + axis, 2);
  Tensor::Shape sign_shape(x.rank() + 1 - axis, 1);
  sign_shape[0] = 2;
  float signs[] = {-1, 1};
  const Value swapped = slice(reshaped(x, halves), axis, 1, 2, -1);
  return reshaped(swapped * constant(value.module(), {DataType::float32, sign_shape, signs}), value.shape());
}

}  // namespace supple::passes
