// One step of training. The inputs are the rate and the step's number, then all the tensors to update, all
// their gradients, and all of each kind of accumulator. The outputs are the tensors and the accumulators.

#include "ops/common.hpp"

namespace supple::ops {
namespace {

using namespace ir;

/// The rate and the step's number are float64 scalars, and the gradient has its regularisation.
struct Step {
  Value rate;
  Value number;
  Value x;
  Value gradient;
  Values accumulators;

  Value like_x(Value factor) const { return cast(factor, x.type()); }
};

Expansion optimizer(Attributes& attributes, int accumulators, std::function<Values(const Step&)> update) {
  const float regularisation = attributes.real("norm_coefficient", 0);
  const int count = (attributes.input_count() - 2) / (2 + accumulators);
  require<ModelError>(attributes.input_count() == 2 + count * (2 + accumulators),
                      "it has {} inputs, but needs R, T and {} for each tensor", attributes.input_count(),
                      2 + accumulators);
  return [=, update = std::move(update)](const Call& call) {
    require_type(call[1], DataType::int64, "T");
    const Value rate = cast(widen_floats(as_scalar(call[0], "R")), DataType::float64);
    const Value number = cast(as_scalar(call[1], "T"), DataType::float64);
    Values outputs(static_cast<std::size_t>(count) * (1 + accumulators));
    for (int i = 0; i < count; ++i) {
      const auto input = [&](int kind) { return widen_floats(call[2 + kind * count + i]); };
      Step step{rate, number, input(0), input(1) + input(0) * regularisation};
      for (int kind = 0; kind < accumulators; ++kind) step.accumulators.push_back(input(2 + kind));
      for (int kind = 0; const Value output : update(step))
        outputs[kind++ * count + i] = cast(output, call[2 + i].type());
    }
    return outputs;
  };
}

Expansion adagrad_operator(Attributes& attributes) {
  const float decay = attributes.real("decay_factor", 0);
  const float epsilon = attributes.real("epsilon", 1e-6f);
  return optimizer(attributes, 1, [=](const Step& step) -> Values {
    const Value rate = step.like_x(step.rate / (step.number * decay + 1));
    const Value squares = step.accumulators[0] + step.gradient * step.gradient;
    return {step.x - rate * step.gradient / (apply(Formula::Sqrt, squares) + epsilon), squares};
  });
}

Expansion adam_operator(Attributes& attributes) {
  const double alpha = attributes.real("alpha", 0.9f);
  const double beta = attributes.real("beta", 0.999f);
  const float epsilon = attributes.real("epsilon", 1e-6f);
  const double shrinkage = attributes.real("norm_coefficient_post", 0);
  return optimizer(attributes, 2, [=](const Step& step) -> Values {
    const Value velocity = step.accumulators[0] * alpha + step.gradient * (1 - alpha);
    const Value squares = step.accumulators[1] * beta + step.gradient * step.gradient * (1 - beta);
    const auto filled_share = [&](double decay) { return 1 - ir::apply(Formula::Pow, decay, step.number); };
    const Value correction = apply(Formula::Sqrt, filled_share(beta)) / filled_share(alpha);
    const Value rate = step.like_x(step.rate * where(is_less(0, step.number), correction, 1));
    const Value x = step.x - rate * velocity / (apply(Formula::Sqrt, squares) + epsilon);
    return {scaled(x, 1 - shrinkage), velocity, squares};
  });
}

Expansion momentum_operator(Attributes& attributes) {
  const auto alpha = attributes.get<float>("alpha");
  const auto beta = attributes.get<float>("beta");
  const bool looks_ahead = attributes.choice("mode", {"standard", "nesterov"}) == 1;
  return optimizer(attributes, 1, [=](const Step& step) -> Values {
    const Value share = where(is_less(0, step.number), scalar(step.x.module(), step.x.type(), beta), 1);
    const Value velocity = step.accumulators[0] * alpha + step.gradient * share;
    const Value direction = looks_ahead ? step.gradient + velocity * alpha : velocity;
    return {step.x - step.like_x(step.rate) * direction, velocity};
  });
}

}  // namespace

void add_optimizers(Registry& ops) {
  constexpr Signature signature{.inputs = 5, .optional = Signature::many, .outputs = Signature::many};
  ops.add("ai.onnx.preview.training::Adagrad", signature, adagrad_operator);
  ops.add("ai.onnx.preview.training::Adam", signature, adam_operator);
  ops.add("ai.onnx.preview.training::Momentum", signature, momentum_operator);
}

}  // namespace supple::ops
