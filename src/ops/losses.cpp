#include "ops/common.hpp"

namespace supple::ops {
namespace {

using namespace ir;

/// The negative log likelihood of the labels in input 1, with the weights of classes in input 2.
class Loss {
 public:
  explicit Loss(Attributes& attributes)
      : reduction_(static_cast<Reduction>(attributes.choice("reduction", {"mean", "sum", "none"}))),
        ignored_(attributes.find<int64_t>("ignore_index")) {}

  /// `logarithms` are those of the probabilities, with classes along axis 1.
  Value operator()(const Call& call, Value logarithms) const {
    Module& module = call.module;
    const DataType type = logarithms.type();
    require<ModelError>(is_integer(call[1].type()), "the labels are {}, but must be integers",
                        call[1].type());
    require_type(call[2], call[0].type(), "the weights");
    const Shape samples = join({{logarithms.size(0)}, sizes(logarithms, 2)});
    Value labels = cast(with_shape(call[1], samples, "the labels"), DataType::int64);
    Value is_ignored;
    if (ignored_) {
      is_ignored = is_equal(labels, number(module, *ignored_));
      labels = where(is_ignored, 0, labels);
    }
    require_within(labels, 0, logarithms.size(1) - 1, "the labels");
    Value weights = call[2] ? take(widen(with_shape(call[2], {logarithms.size(1)}, "the weights")), labels, 0)
                            : filled(module, type, 1, samples);
    const Value picked = gather_along(logarithms, unsqueeze(labels, 1), 1, with_size(logarithms, 1, 1));
    Value losses = -squeeze(picked, 1) * weights;
    if (is_ignored) {
      losses = where(is_ignored, 0, losses);
      weights = where(is_ignored, 0, weights);
    }
    const auto total = [](Value x) { return reshape(reduce(x, Reducer::sum, axis_range(0, x.rank())), {}); };
    if (reduction_ != Reduction::none) losses = total(losses);
    return cast(reduction_ == Reduction::mean ? losses / total(weights) : losses, call[0].type());
  }

 private:
  enum class Reduction : std::uint8_t { mean, sum, none };

  Reduction reduction_;
  std::optional<int64_t> ignored_;
};

Expansion negative_log_likelihood_operator(Attributes& attributes) {
  return [loss = Loss(attributes)](const Call& call) -> Values {
    require_rank_at_least(call[0], 2, "input");
    return {loss(call, widen_floats(call[0]))};
  };
}

Expansion softmax_cross_entropy_operator(Attributes& attributes) {
  return [loss = Loss(attributes)](const Call& call) -> Values {
    require_rank_at_least(call[0], 2, "scores");
    const int last = call[0].rank() - 1;
    const Value logarithms = move_axis(softmax(move_axis(widen_floats(call[0]), 1, last), true), last, 1);
    return {loss(call, logarithms), cast(logarithms, call[0].type())};
  };
}

}  // namespace

void add_losses(Registry& ops) {
  ops.add("NegativeLogLikelihoodLoss", {.since = 12, .inputs = 2, .optional = 1},
          negative_log_likelihood_operator);
  ops.add("SoftmaxCrossEntropyLoss", {.since = 12, .inputs = 2, .optional = 1, .outputs = 2},
          softmax_cross_entropy_operator);
}

}  // namespace supple::ops
