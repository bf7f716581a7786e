#include "passes/visibility.hpp"

#include <algorithm>
#include <numeric>

#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;
using math::Formula;
using math::Reducer;

/// Whether any is true along the axes, which stay.
Value any(Value x, Axes axes) { return reduce(x, Reducer::max, std::move(axes)); }

Value operator|(Value a, Value b) { return a ? apply(Formula::Or, {a, b}) : b; }
Value operator!(Value x) { return apply(Formula::Not, {x}); }

}  // namespace

std::span<const Value> masks_of(const Node& attention) {
  return std::span(attention.inputs).subspan(first_tape_input(attention.operation));
}

bool is_masked(const Node& node) {
  const auto* op = node.as<Attention>();
  if (op == nullptr || op->longest || op->scores.empty()) return false;
  std::vector<bool> has_score(1 + masks_of(node).size());
  has_score[0] = true;
  for (const math::Instruction& step : op->scores) {
    const auto has = [&](int operand) -> bool {
      return operand < info_of(step.formula).arity && has_score[step.operands[operand]];
    };
    const bool keeps_it = (step.formula == Formula::Add && has(0) != has(1)) ||
                          (step.formula == Formula::Sub && !has(1)) ||
                          (step.formula == Formula::Where && !has(0));
    has_score.push_back(has(0) || has(1) || has(2));
    if (has_score.back() && !keeps_it) return false;
  }
  return true;
}

Visibility::Visibility(Dim batch, Dim positions, bool trusts_masks)
    : shape_{batch, positions}, hiding_(trusts_masks ? -1e4 : -1e30) {}

void Visibility::add_attention(const Node& attention, bool is_packed) {
  const std::span operands = masks_of(attention);
  Mask mask{
      attention.as<Attention>()->scores, {operands.begin(), operands.end()}, is_packed, attention.origins};
  const auto is_same = [&](const Mask& other) {
    return other.tape == mask.tape && other.operands == mask.operands && other.is_packed == is_packed;
  };
  if (std::ranges::none_of(masks_, is_same)) masks_.push_back(std::move(mask));
}

Values Visibility::sources() const {
  Values values = weights_;
  for (const Mask& mask : masks_) values.insert(values.end(), mask.operands.begin(), mask.operands.end());
  return values;
}

Value Visibility::bias(const Mask& mask, Module& module) const {
  module.origins = mask.origins;
  Shape shape{shape_[0], 1, 1, shape_[1]};
  Values inputs{scalar(module, DataType::float32, 0)};
  for (const Value operand : mask.operands) {
    inputs.push_back(operand);
    for (const int axis : {1, 2}) {
      if (const Dim size = aligned_size(operand, 4, axis); size != 1) shape[axis] = size;
    }
  }
  return module.emit(Map{mask.tape}, std::move(inputs), DataType::float32, std::move(shape));
}

Value Visibility::unmasked(Module& module) const {
  Value seen;
  for (const Mask& mask : masks_)
    seen = seen | !apply(Formula::LessOrEqual, reduce(bias(mask, module), Reducer::max, {1, 2}), hiding_);
  return reshaped(seen, shape_);
}

Value Visibility::kept(Module& module) const {
  Value wanted = unmasked(module);
  for (const Dim position : used_positions_)
    wanted = wanted | apply(Formula::Equal, iota(module, shape_[1]), literal(module, {position}));
  for (const Value weight : weights_) {
    Axes rest(weight.rank() - 2);
    std::iota(rest.begin(), rest.end(), 2);
    wanted = wanted | reshaped(any(!apply(Formula::Equal, weight, 0), rest), shape_);
  }

  // A query whose best key is all but hidden may see the hidden ones too, so its whole sequence stays.
  Value stays_whole = !any(wanted, {1});
  for (const Mask& mask : masks_) {
    Value is_starved =
        apply(Formula::LessOrEqual, reduce(bias(mask, module), Reducer::max, {3}), hiding_ / 2);
    if (mask.is_packed && is_starved.size(2) != 1)
      is_starved = apply(Formula::And, {is_starved, reshaped(wanted, {shape_[0], 1, shape_[1], 1})});
    stays_whole = stays_whole | reshaped(any(is_starved, {1, 2}), {shape_[0], 1});
  }
  return wanted | stays_whole;
}

}  // namespace supple::passes
