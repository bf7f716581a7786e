// Softmax, and the operators that scale by statistics of their input.

#include "ops/slicing.hpp"

namespace supple::ops {
namespace {

using namespace ir;

constexpr float usual_epsilon = 1e-5f;

Value plain_softmax(Value x) { return softmax(x); }
Value log_softmax(Value x) { return softmax(x, true); }

Value hardmax(Value x) {
  // One more element, which never wins, gives an empty row an extreme.
  const int last = x.rank() - 1;
  Value rows = widen_floats(x);
  if (!x.module().assume(less(0, x.size(last)))) {
    rows = pad(rows, last, 0, 1, scalar(x.module(), rows.type(), -infinity));
  }
  return cast(is_equal(reduce(rows, Reducer::arg_max, {last}), iota(x.module(), x.size(last))), x.type());
}

/// Applies a function of rows along one axis or, before opset 13, along all axes from that one on.
template <Value (*of_rows)(Value)>
Expansion row_operator(Attributes& attributes) {
  const bool flattens = attributes.opset() < 13;
  const int64_t named_axis = attributes.integer("axis", flattens ? 1 : -1);
  return [=](const Call& call) -> Values {
    const Value x = call[0];
    const int axis = resolve_axis(named_axis, x.rank());
    if (flattens) return {reshape(of_rows(flatten_from(x, axis)), x.shape())};
    return {move_axis(of_rows(move_axis(x, axis, x.rank() - 1)), x.rank() - 1, axis)};
  };
}

/// `x` in the type that is computed in, which is at least as wide as `stash_type` asks.
Value stashed(Value x, DataType stash_type) {
  x = widen_floats(x);
  return stash_type == DataType::float64 ? cast(x, stash_type) : x;
}

DataType read_stash_type(Attributes& attributes) {
  const DataType type = attributes.type("stash_type").value_or(DataType::float32);
  require<ModelError>(is_float(type), "stash_type must be a float type, not {}", type);
  return type;
}

/// Normalizes over all axes from `first` on, then applies factors that broadcast to `x`; `bias` may be null.
Value normalize_from(Value x, int first, Normalize how, Value scale, Value bias) {
  if (first == x.rank() - 1) return normalize(x, how, scale, bias);
  const auto factor = [&](Value value) { return fit(cast(value, x.type()), x.shape()); };
  const Value y = reshape(normalize(flatten_from(x, first), how, {}, {}), x.shape()) * factor(scale);
  return bias ? y + factor(bias) : y;
}

Value variance(Value x, Value average, const Axes& axes) {
  const Value deviation = x - average;
  return mean(deviation * deviation, axes);
}

Expansion layer_normalization_operator(Attributes& attributes) {
  const int64_t named_axis = attributes.integer("axis", -1);
  const float epsilon = attributes.real("epsilon", usual_epsilon);
  const DataType stash_type = read_stash_type(attributes);
  bool gives_statistics = false;
  for (int index = 1; index < attributes.output_count(); ++index)
    gives_statistics |= attributes.has_output(index);
  return [=](const Call& call) -> Values {
    const DataType type = call[0].type();
    require_type(call[1], type, "Scale");
    require_type(call[2], type, "B");
    const Value x = stashed(call[0], stash_type);
    const int axis = resolve_axis(named_axis, x.rank());
    const Value y = cast(normalize_from(x, axis, {true, epsilon}, call[1], call[2]), type);
    if (!gives_statistics) return {y};
    const Axes axes = axis_range(axis, x.rank());
    const Value average = mean(x, axes);
    const Value deviation = apply(Formula::Sqrt, variance(x, average, axes) + epsilon);
    return {y, cast(average, stash_type), cast(apply(Formula::Reciprocal, deviation), stash_type)};
  };
}

Expansion rms_normalization_operator(Attributes& attributes) {
  const int64_t named_axis = attributes.integer("axis", -1);
  const float epsilon = attributes.real("epsilon", usual_epsilon);
  const DataType stash_type = read_stash_type(attributes);
  return [=](const Call& call) -> Values {
    const Value x = stashed(call[0], stash_type);
    const int axis = resolve_axis(named_axis, x.rank());
    return {cast(normalize_from(x, axis, {false, epsilon}, widen_floats(call[1]), {}), call[1].type())};
  };
}

/// A vector of one float for each position along axis 1, so that it broadcasts to `x` and has its type.
Value per_channel(Value vector, Value x, const char* name) {
  return along(cast(with_shape(widen_floats(vector), {x.size(1)}, name), x.type()), 1, x.rank());
}

/// Normalizes each of `groups` runs of channels, over those and all later axes.
Value normalize_groups(Value x, Dim groups, float epsilon) {
  x.module().require(equal(x.size(1) % groups, 0), "the channels of {} do not divide into {} groups",
                     {x.shape(), groups});
  const Value rows = reshape(x, {x.size(0), groups, x.size(1) / groups * product(sizes(x, 2))});
  return normalize(rows, {true, epsilon}, {}, {});
}

Expansion instance_normalization_operator(Attributes& attributes) {
  return [epsilon = attributes.real("epsilon", usual_epsilon)](const Call& call) -> Values {
    const Value x = widen_floats(call[0]);
    require_rank_at_least(x, 2, "input");
    const Value y = reshape(normalize(flatten_from(x, 2), {true, epsilon}, {}, {}), x.shape());
    return {cast(y * per_channel(call[1], x, "scale") + per_channel(call[2], x, "B"), call[0].type())};
  };
}

Expansion group_normalization_operator(Attributes& attributes) {
  const float epsilon = attributes.real("epsilon", usual_epsilon);
  const auto groups = attributes.get<int64_t>("num_groups");
  require<ModelError>(groups > 0, "num_groups must be positive, not {}", groups);
  const DataType stash_type = read_stash_type(attributes);
  const bool factors_per_group = attributes.opset() < 21;
  return [=](const Call& call) -> Values {
    const Value x = stashed(call[0], stash_type);
    require_rank_at_least(x, 2, "X");
    Value y = normalize_groups(x, groups, epsilon);
    if (!factors_per_group) y = reshape(y, x.shape());
    y = y * per_channel(call[1], y, "scale") + per_channel(call[2], y, "bias");
    return {cast(reshape(y, x.shape()), call[0].type())};
  };
}

Expansion batch_normalization_operator(Attributes& attributes) {
  const float epsilon = attributes.real("epsilon", usual_epsilon);
  const float momentum = attributes.real("momentum", 0.9f);
  const bool spatial = attributes.opset() >= 9 || attributes.flag("spatial", true);
  const bool gives_statistics = attributes.has_output(1) || attributes.has_output(2);
  const bool training = attributes.opset() >= 14 ? attributes.flag("training_mode") : gives_statistics;
  require<ModelError>(training || !gives_statistics, "running statistics need training_mode=1");
  require<ModelError>(attributes.opset() < 14 || attributes.output_count() <= 3,
                      "saved_mean and saved_var are outputs only before opset 14");
  return [=](const Call& call) -> Values {
    require_rank_at_least(call[0], 1, "X");
    Value x = widen_floats(call[0]);
    if (!spatial || x.rank() == 1) x = flatten_from(x, 1);
    const auto input = [&](int index, const char* name) {
      return per_channel(spatial ? call[index] : flatten_from(call[index], 0), x, name);
    };
    Value average = input(3, "input_mean");
    Value spread = input(4, "input_var");
    Values outputs(1);
    if (training) {
      const auto update = [&](Value& statistic, Value current, Value given) {
        const Value running = statistic * momentum + current * (1.0 - momentum);
        outputs.push_back(cast(reshape(running, given.shape()), given.type()));
        statistic = current;
      };
      Axes axes = axis_range(1, x.rank());
      axes[0] = 0;
      update(average, mean(x, axes), call[3]);
      update(spread, variance(x, average, axes), call[4]);
      for (const Value saved : {average, spread})
        outputs.push_back(cast(reshape(saved, call[3].shape()), call[3].type()));
    }
    const Value factor = input(1, "scale") / apply(Formula::Sqrt, spread + epsilon);
    const Value y = x * factor + (input(2, "B") - average * factor);
    outputs[0] = cast(reshape(y, call[0].shape()), call[0].type());
    return outputs;
  };
}

Expansion lp_normalization_operator(Attributes& attributes) {
  const int64_t named_axis = attributes.integer("axis", -1);
  const int64_t p = attributes.integer("p", 2);
  require<ModelError>(p == 1 || p == 2, "p must be 1 or 2, not {}", p);
  return [=](const Call& call) -> Values {
    const Value x = widen_floats(call[0]);
    const Axes axes{resolve_axis(named_axis, x.rank())};
    const Value norm = p == 1 ? reduce(apply(Formula::Abs, x), Reducer::sum, axes)
                              : apply(Formula::Sqrt, reduce(x * x, Reducer::sum, axes));
    return {cast(x / where(is_equal(norm, 0), infinity, norm), call[0].type())};
  };
}

Expansion mean_variance_normalization_operator(Attributes& attributes) {
  const auto named_axes = attributes.integers("axes").value_or(std::vector<int64_t>{0, 2, 3});
  const float epsilon = attributes.real("epsilon", 1e-9f);
  return [=](const Call& call) -> Values {
    const Value x = widen_floats(call[0]);
    const Axes axes = named_axes.empty() ? axis_range(0, x.rank()) : resolve_axes(named_axes, x.rank());
    const Value average = mean(x, axes);
    return {
        cast((x - average) / (apply(Formula::Sqrt, variance(x, average, axes)) + epsilon), call[0].type())};
  };
}

}  // namespace

void add_normalization(Registry& ops) {
  ops.add("Softmax", {}, row_operator<plain_softmax>);
  ops.add("LogSoftmax", {}, row_operator<log_softmax>);
  ops.add("Hardmax", {}, row_operator<hardmax>);
  // It is of opset 17, but ONNX Runtime's optimisers write it at any opset.
  ops.add("LayerNormalization", {.inputs = 2, .optional = 1, .outputs = 3}, layer_normalization_operator);
  ops.add("RMSNormalization", {.since = 23, .inputs = 2}, rms_normalization_operator);
  ops.add("InstanceNormalization", {.inputs = 3}, instance_normalization_operator);
  ops.add("GroupNormalization", {.since = 18, .inputs = 3}, group_normalization_operator);
  ops.add("BatchNormalization", {.inputs = 5, .outputs = 5}, batch_normalization_operator);
  ops.add("LpNormalization", {}, lp_normalization_operator);
  ops.add("MeanVarianceNormalization", {.since = 9}, mean_variance_normalization_operator);
}

}  // namespace supple::ops
