#include "math/quantized.hpp"
#include "passes/passes.hpp"
#include "passes/quantized_operands.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;
using math::Formula;

constexpr int bias_input = 2;
constexpr int scales_input = QuantizedProduct::scales_input;

/// Deeper sums could wrap round in int32, where the floats that they stand for would not.
constexpr int64_t deepest_exact_sum = INT32_MAX / (UINT8_MAX * (UINT8_MAX - INT8_MIN));
/// Smaller groups leave most lanes of the integer tile idle.
constexpr int64_t fewest_group_outputs = 16;

/// Works on a factor below the broadcast that it may end in, which then still costs nothing.
Value before_broadcast(Value factor, const std::function<Value(Value)>& work) {
  return factor.as<Expand>() != nullptr ? expanded(work(factor.input(0)), factor.shape()) : work(factor);
}

Value converted(Value factor, DataType type) {
  return before_broadcast(factor, [=](Value x) { return cast(x, type); });
}

class Former {
 public:
  Former(Module& module, const HasKernel& has_kernel)
      : module_(module),
        foldable_(find_foldable(module)),
        has_integers_(has_kernel(math::IntegerProduct::name)),
        has_blocks_(has_kernel(math::BlockProduct::name)) {}

  Value form(Value value) const {
    const auto* conv = value.as<Conv>();
    if ((conv == nullptr && value.as<MatMul>() == nullptr) || value.depends() == Depends::nothing) return {};
    const auto weights =
        match_weights(value.input(1), conv != nullptr, [this](Value part) { return is_foldable(part); });
    if (!weights) return {};
    if (const Value product = has_integers_ ? in_integers(value, *weights) : Value()) return product;
    return has_blocks_ && conv == nullptr ? in_blocks(value, *weights) : Value();
  }

  /// An integer product takes in the bias, the Cast and the scale that follow it.
  Value absorb(Value value, const Uses& uses) const {
    const auto formula = formula_of(value);
    for (std::size_t side = 0; formula && side < value.producer()->inputs.size(); ++side) {
      const Value product = value.input(static_cast<int>(side));
      if (!is_integer_product(product) || !uses.is_private(product) || product.shape() != value.shape())
        continue;
      Node node = *product.producer();
      const Value other = value.producer()->inputs.size() == 2 ? value.input(side == 0 ? 1 : 0) : Value();
      const Value bias = node.inputs[bias_input];
      if (formula == Formula::Add && product.type() == DataType::int32 && !bias &&
          runs_along(other, value.shape(), channel_axis(product))) {
        node.inputs[bias_input] = reshaped(other, {other.count()});
      } else if (formula == Formula::Cast && value.type() == DataType::float32) {
        node.inputs[scales_input] = expanded(scalar(module_, value.type(), 1), node.inputs.back().shape());
      } else if (formula != Formula::Mul || value.type() != DataType::float32 ||
                 (bias && bias.type() != DataType::int32) || !take_scale(node, other)) {
        continue;
      }
      return module_.emit(std::move(node.operation), std::move(node.inputs), value.type(), value.shape());
    }
    return {};
  }

 private:
  bool is_foldable(Value value) const { return value.id() < std::ssize(foldable_) && foldable_[value.id()]; }

  /// Multiplies the scales of the integer product `node` by `factor`, if it can.
  bool take_scale(Node& node, Value factor) const {
    auto& op = std::get<QuantizedProduct>(node.operation);
    const Value result = node.outputs[0];
    const auto take_constant = [&](Value constant) {
      if (!is_foldable(constant) ||
          (constant.count() != 1 && !runs_along(constant, result.shape(), channel_axis(result)))) {
        return false;
      }
      node.inputs[scales_input] = node.inputs[scales_input] * reshaped(constant, {constant.count()});
      return true;
    };
    const auto is_own = [&](Value scale) {
      return !op.takes_scale && scale.count() == 1 && is_dynamic_scale(scale, node.inputs[0]);
    };
    if (take_constant(factor)) return true;
    const bool is_joint = formula_of(factor) == Formula::Mul;
    if (!is_own(factor) && !(is_joint && is_own(factor.input(0)) && take_constant(factor.input(1))) &&
        !(is_joint && is_own(factor.input(1)) && take_constant(factor.input(0)))) {
      return false;
    }
    op.takes_scale = true;
    return true;
  }

  Value in_integers(Value value, const Weights& weights) const {
    const auto* conv = value.as<Conv>();
    const auto [steps, scales, zero_points] = weights.parts;
    const Dim columns = zero_points.size(1);
    const int64_t depth = *(value.input(1).count() / columns).constant();
    if (weights.bits != 8 || zero_points.size(0) != 1 || steps.count() != value.input(1).count()) return {};
    if (scales &&
        (depth > deepest_exact_sum || (conv != nullptr && conv->groups > 1 &&
                                       *columns.constant() < fewest_group_outputs * conv->groups))) {
      return {};
    }
    const auto left = match_activations(value.input(0));
    if (!left) return {};
    QuantizedProduct op{.zero_point = left->zero_point};
    if (conv != nullptr) {
      op.groups = conv->groups;
      op.windows = conv->windows;
    }
    Node node{std::move(op),
              {left->input, steps, value.input(bias_input), scales, converted(zero_points, DataType::int32)}};
    node.outputs = {module_.emit(node.operation, node.inputs, value.type(), value.shape())};
    if (!scales) return node.outputs[0];
    if (!take_scale(node, left->scale)) return {};
    return module_.emit(std::move(node.operation), std::move(node.inputs), value.type(), value.shape());
  }

  Value in_blocks(Value value, const Weights& weights) const {
    const auto [steps, scales, zero_points] = weights.parts;
    const int64_t per_word = math::BlockProduct::word_bits / weights.bits;
    if (!scales || weights.block % per_word != 0 || value.input(1).size(0) % per_word != 0 ||
        value.input(0).size(-1) != value.input(1).size(0) ||
        *steps.size(1).constant() < math::BlockProduct::fewest_columns) {
      return {};
    }
    return module_.emit(QuantizedProduct{.block = weights.block, .bits = weights.bits},
                        {value.input(0), steps, {}, scales, converted(zero_points, DataType::bfloat16)},
                        value.type(), value.shape());
  }

  Module& module_;
  std::vector<bool> foldable_;
  bool has_integers_;
  bool has_blocks_;
};

/// Signed steps that were made from unsigned ones are dequantized from those, so that only one form is
/// stored.
Value skip_sign_flip(Value value, const Uses&) {
  const auto found = value.depends() != Depends::nothing && value.type() == DataType::float32
                         ? match_dequantized(value)
                         : std::nullopt;
  const Value original = found && found->steps.type() == DataType::int8 ? unflipped(found->steps) : Value();
  if (!original) return {};
  const Value offset = scalar(value.module(), value.type(), 128);
  return (cast(original, value.type()) - (found->zero_point ? found->zero_point + offset : offset)) *
         found->scale;
}

}  // namespace

void form_quantized_products(Module& module, const HasKernel& has_kernel) {
  const Former former(module, has_kernel);
  rewrite(module, {[&](Value value, const Uses&) { return former.form(value); },
                   [&](Value value, const Uses& uses) { return former.absorb(value, uses); }});
  rewrite(module, {skip_sign_flip});
}

}  // namespace supple::passes
