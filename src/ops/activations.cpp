#include "ops/activations.hpp"

#include <algorithm>
#include <cctype>

namespace supple::ops {
namespace {

using namespace ir;

template <Formula formula>
Value plain(Value x, double, double) {
  return apply(formula, x);
}

template <Formula formula>
Value with_alpha(Value x, double alpha, double) {
  return ir::apply(formula, x, alpha);
}

Value affine(Value x, double alpha, double beta) { return x * alpha + beta; }
Value scaled_tanh(Value x, double alpha, double beta) { return apply(Formula::Tanh, x * beta) * alpha; }
Value hard_sigmoid(Value x, double alpha, double beta) { return clip(affine(x, alpha, beta), 0, 1); }
Value hard_swish(Value x, double, double) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }
Value selu(Value x, double alpha, double gamma) { return ir::apply(Formula::Elu, x, alpha) * gamma; }
Value thresholded_relu(Value x, double alpha, double) { return where(is_less(alpha, x), x, 0); }
Value softsign(Value x, double, double) { return x / (apply(Formula::Abs, x) + 1); }
Value mish(Value x, double, double) { return x * apply(Formula::Tanh, apply(Formula::Softplus, x)); }

/// Elu is `exp(x) - 1` below zero, and keeps the digits of a small result.
Value expm1(Value x, double = 0, double = 0) {
  const Value below = ir::apply(Formula::Elu, -apply(Formula::Abs, x), 1);
  return where(is_equal(x, 0), x, where(is_less(x, 0), below, -below * apply(Formula::Exp, x)));
}

/// Near zero, `1 + x` would round the digits of `x` away.
Value log1p(Value x, double, double) {
  const Value size = apply(Formula::Abs, x);
  const Value small = clip(x, -0.5, 0.5);  // So that the side not taken raises no float status.
  const Value near_zero = where(is_less(size, 1e-20), x, apply(Formula::Atanh, small / (small + 2)) * 2);
  return where(is_less(size, 0.5), near_zero, apply(Formula::Log, x + 1));
}

Value celu(Value x, double alpha, double) {
  if (alpha > 0) return scaled(ir::apply(Formula::Elu, scaled(x, 1 / alpha), 1), alpha);
  return where(is_less(x, 0), expm1(x / alpha) * alpha, x);
}

Value swish(Value x, double alpha, double) {
  return alpha == 1 ? apply(Formula::Silu, x) : x * apply(Formula::Sigmoid, x * alpha);
}

constexpr Activation activations[] = {
    {"Relu", 0, {}, {}, plain<Formula::Relu>},
    {"Tanh", 0, {}, {}, plain<Formula::Tanh>},
    {"Sigmoid", 0, {}, {}, plain<Formula::Sigmoid>},
    {"Softplus", 0, {}, {}, plain<Formula::Softplus>},
    {"Affine", 0, {"alpha", 1}, {"beta", 0}, affine},
    {"ScaledTanh", 0, {"alpha", 1}, {"beta", 1}, scaled_tanh},
    {"LeakyRelu", 1, {"alpha", 0.01f}, {}, with_alpha<Formula::LeakyRelu>},
    {"Elu", 1, {"alpha", 1}, {}, with_alpha<Formula::Elu>},
    {"Selu", 1, {"alpha", 1.67326319217681884765625f}, {"gamma", 1.05070102214813232421875f}, selu},
    {"Celu", 12, {"alpha", 1}, {}, celu},
    {"HardSigmoid", 1, {"alpha", 0.2f}, {"beta", 0.5f}, hard_sigmoid},
    {"HardSwish", 14, {}, {}, hard_swish},
    {"Expm1", 29, {}, {}, expm1},
    {"Log1p", 29, {}, {}, log1p},
    {"ThresholdedRelu", 10, {"alpha", 1}, {}, thresholded_relu},
    {"Softsign", 1, {}, {}, softsign},
    {"Mish", 18, {}, {}, mish},
    {"Swish", 24, {"alpha", 1}, {}, swish},
};

Expansion activation_operator(const Activation& activation, Attributes& attributes) {
  const auto read = [&](Activation::Parameter parameter) {
    return parameter.name != nullptr ? attributes.real(parameter.name, parameter.fallback) : 0;
  };
  return [&activation, alpha = read(activation.alpha), beta = read(activation.beta)](const Call& call) {
    return Values{cast(activation.function(widen_floats(call[0]), alpha, beta), call[0].type())};
  };
}

Formula gelu_form(Attributes& attributes) {
  return attributes.choice("approximate", {"none", "tanh"}) == 0 ? Formula::Gelu : Formula::GeluTanh;
}

Expansion gelu_operator(Attributes& attributes) {
  return [form = gelu_form(attributes)](const Call& call) -> Values { return {apply(form, call[0])}; };
}

/// Multiplies input B by a function of input A.
Expansion gated(std::function<Value(Value)> gate) {
  return [gate = std::move(gate)](const Call& call) -> Values {
    require_type(call[1], call[0].type(), "B");
    const Value linear = widen(with_shape(call[1], call[0].shape(), "B"));
    return {cast(gate(widen_floats(call[0])) * linear, call[0].type())};
  };
}

Expansion geglu_operator(Attributes& attributes) {
  return gated([form = gelu_form(attributes)](Value x) { return apply(form, x); });
}

Expansion swiglu_operator(Attributes& attributes) {
  return gated([alpha = attributes.real("alpha", 1)](Value x) { return swish(x, alpha, 0); });
}

Values prelu_operator(const Call& call) {
  return {ir::apply(Formula::LeakyRelu, call[0], fit(call[1], call[0].shape()))};
}

Expansion shrink_operator(Attributes& attributes) {
  const float bias = attributes.real("bias", 0);
  const float threshold = attributes.real("lambd", 0.5f);
  return [=](const Call& call) -> Values {
    const Value x = widen_to_floats(call[0]);
    const Value y = where(is_less(x, -threshold), x + bias, where(is_less(threshold, x), x - bias, 0));
    return {cast(y, call[0].type())};
  };
}

}  // namespace

const Activation& find_activation(std::string_view name) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  for (const Activation& activation : activations) {
    if (std::ranges::equal(std::string_view(activation.name), name, {}, lower, lower)) return activation;
  }
  fail<UnsupportedError>("the activation {}", quote(name));
}

void add_activations(Registry& ops) {
  for (const Activation& activation : activations) {
    if (activation.since == 0) continue;
    ops.add(activation.name, {.since = activation.since},
            [&activation](Attributes& attributes) { return activation_operator(activation, attributes); });
  }
  ops.add("Gelu", {.since = 20}, gelu_operator);
  ops.add("GeGLU", {.since = 29, .inputs = 2}, geglu_operator);
  ops.add("SwiGLU", {.since = 28, .inputs = 2}, swiglu_operator);
  ops.add("PRelu", {.inputs = 2}, prelu_operator);
  ops.add("Shrink", {.since = 9}, shrink_operator);
}

}  // namespace supple::ops
