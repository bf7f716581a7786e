// Activations, and products and convolutions that have taken in their neighbours.

#include "ops/activations.hpp"
#include "ops/microsoft/family.hpp"
#include "ops/microsoft/standard.hpp"

namespace supple::ops::microsoft {
namespace {

using namespace ir;

template <Formula form>
Values gelu_operator(const Call& call) {
  require_type(call[1], call[0].type(), "the bias");
  Value x = widen_floats(call[0]);
  if (call[1]) {
    require_rank_at_least(x, 1, "the input");
    x = x + widen(with_shape(call[1], {x.size(-1)}, "the bias"));
  }
  return {cast(apply(form, x), call[0].type())};
}

Expansion quick_gelu_operator(Attributes& attributes) {
  return [alpha = attributes.real("alpha", 1.702f)](const Call& call) {
    return standard("Swish", call.inputs, {{"alpha", alpha}});
  };
}

/// How FusedMatMul reads one of its operands.
struct Arrangement {
  bool rows_come_first;  // Before the axes of the batch.
  bool transposed;

  Value operator()(Value x) const {
    if (rows_come_first) {
      require_rank_at_least(x, 3, "an operand with a transposed batch");
      x = move_axis(x, 0, x.rank() - 2);
    }
    return widen_floats(transposed && x.rank() > 1 ? transpose_matrices(x) : x);
  }
};

Expansion fused_matmul_operator(Attributes& attributes) {
  const Arrangement a{attributes.flag("transBatchA"), attributes.flag("transA")};
  const Arrangement b{attributes.flag("transBatchB"), attributes.flag("transB")};
  return [a, b, alpha = attributes.real("alpha", 1)](const Call& call) -> Values {
    require_type(call[1], call[0].type(), "B");
    return {cast(scaled(matmul(a(call[0]), b(call[1])), alpha), call[0].type())};
  };
}

/// The inputs in the type that is computed in, so that the result is rounded once.
Call widened(const Call& call) {
  Call wide{call.module};
  for (const Value input : call.inputs) {
    require_type(input, call[0].type(), "an input");
    wide.inputs.push_back(input ? widen_floats(input) : input);
  }
  return wide;
}

Expansion fused_gemm_operator(Attributes& attributes) {
  const Activation& activation = find_activation(attributes.get<std::string>("activation"));
  const auto read = [&](Activation::Parameter parameter) {
    if (parameter.name == nullptr) return 0.0f;
    return attributes.real(std::string("activation_") + parameter.name, parameter.fallback);
  };
  return [&activation, alpha = read(activation.alpha), beta = read(activation.beta),
          gemm = parse_as("Gemm", attributes)](const Call& call) -> Values {
    return {cast(activation.function(gemm(widened(call))[0], alpha, beta), call[0].type())};
  };
}

std::function<Value(Value)> read_conv_activation(Attributes& attributes) {
  const auto name = attributes.find<std::string>("activation");
  if (!name) return std::identity();
  auto given = attributes.find<std::vector<float>>("activation_params").value_or(std::vector<float>());
  if (*name == "Clip") {
    require<ModelError>(given.size() == 2, "Clip needs 2 activation_params, not {}", given.size());
    return [given](Value x) { return clip(x, given[0], given[1]); };
  }
  const Activation& activation = find_activation(*name);
  const float alpha = given.empty() ? activation.alpha.fallback : given[0];
  const float beta = given.size() < 2 ? activation.beta.fallback : given[1];
  return [&activation, alpha, beta](Value x) { return activation.function(x, alpha, beta); };
}

Expansion fused_conv_operator(Attributes& attributes) {
  return [activate = read_conv_activation(attributes),
          conv = parse_as("Conv", attributes)](const Call& call) -> Values {
    const Call wide = widened(call);
    const Value y = conv(wide)[0];
    return {cast(activate(wide[3] ? y + with_shape(wide[3], y.shape(), "Z") : y), call[0].type())};
  };
}

/// For an operator that began here, and that the standard took over as it was.
std::function<Expansion(Attributes&)> same_as(const char* name) {
  return [name](Attributes& attributes) { return parse_as(name, attributes); };
}

}  // namespace

void add_fusions(Registry& ops) {
  ops.add("com.microsoft::Gelu", {}, gelu_operator<Formula::Gelu>);
  ops.add("com.microsoft::BiasGelu", {.inputs = 2}, gelu_operator<Formula::Gelu>);
  ops.add("com.microsoft::FastGelu", {.optional = 1}, gelu_operator<Formula::GeluTanh>);
  ops.add("com.microsoft::QuickGelu", {}, quick_gelu_operator);
  ops.add("com.microsoft::FusedMatMul", {.inputs = 2}, fused_matmul_operator);
  ops.add("com.microsoft::TransposeMatMul", {.inputs = 2}, fused_matmul_operator);
  ops.add("com.microsoft::FusedGemm", {.inputs = 2, .optional = 1}, fused_gemm_operator);
  ops.add("com.microsoft::FusedConv", {.inputs = 2, .optional = 2}, fused_conv_operator);
  ops.add("com.microsoft::GridSample", {.inputs = 2}, same_as("GridSample"));
  ops.add("com.microsoft::Trilu", {.optional = 1}, same_as("Trilu"));
}

}  // namespace supple::ops::microsoft
