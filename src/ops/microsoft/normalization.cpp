// Norms that have taken in the sum before them.

#include "ops/microsoft/family.hpp"
#include "ops/microsoft/standard.hpp"

namespace supple::ops::microsoft {
namespace {

using namespace ir;

constexpr float usual_epsilon = 1e-12f;

/// An input with one element for each position along the last axis of `x`; null if it is absent.
Value per_feature(Value vector, Value x, const char* name) {
  return vector ? cast(widen_floats(with_shape(vector, {x.size(-1)}, name)), x.type()) : vector;
}

/// What a root-mean-square norm over `axes` multiplies by.
Value inverse_root_mean_square(Value x, const Axes& axes, float epsilon) {
  const Value root = apply(Formula::Sqrt, mean(x * x, axes) + epsilon);
  return cast(apply(Formula::Reciprocal, root), DataType::float32);
}

Expansion simplified_operator(Attributes& attributes) {
  Expansion norm = parse_as("RMSNormalization", attributes);
  if (!attributes.has_output(1)) return norm;
  const int64_t axis = attributes.integer("axis", -1);
  return [norm, axis, epsilon = attributes.real("epsilon", 1e-5f)](const Call& call) -> Values {
    const Value x = widen_floats(call[0]);
    return {norm(call)[0],
            inverse_root_mean_square(x, axis_range(resolve_axis(axis, x.rank()), x.rank()), epsilon)};
  };
}

template <bool centres>
Expansion skip_operator(Attributes& attributes) {
  const float epsilon = attributes.real("epsilon", usual_epsilon);
  const bool gives_statistics = attributes.has_output(1) || attributes.has_output(2);
  return [=](const Call& call) -> Values {
    const DataType type = call[0].type();
    require_rank_at_least(call[0], 2, "input");
    require_type(call[1], type, "skip");
    Value sum = widen_floats(call[0]);
    if (const Value bias = per_feature(call[centres ? 4 : 3], sum, "bias")) sum = sum + bias;
    sum = sum + fit(widen(call[1]), sum.shape());

    const Value gamma = per_feature(call[2], sum, "gamma");
    Values outputs = centres ? standard("LayerNormalization", {sum, gamma, per_feature(call[3], sum, "beta")},
                                        {{"epsilon", epsilon}}, gives_statistics ? 3 : 1)
                             : standard("RMSNormalization", {sum, gamma}, {{"epsilon", epsilon}});
    outputs.resize(3);
    if (gives_statistics && !centres) {
      outputs[2] = inverse_root_mean_square(sum, {sum.rank() - 1}, epsilon);
      outputs[1] = filled(call.module, DataType::float32, 0, outputs[2].shape());
    }
    return {cast(outputs[0], type), outputs[1], outputs[2], cast(sum, type)};
  };
}

Expansion embed_operator(Attributes& attributes) {
  attributes.ignore("mask_index_type");
  return [epsilon = attributes.real("epsilon", usual_epsilon)](const Call& call) -> Values {
    for (const int required : {2, 3, 5, 6}) {
      require<ModelError>(static_cast<bool>(call[required]), "input {} is missing", required);
    }
    require<ModelError>(!call[1] == !call[4], "segment_ids and segment_embedding must be given together");
    require_rank(call[0], 2, "input_ids");
    require_rank(call[2], 2, "word_embedding");
    const Shape tokens = call[0].shape();
    const DataType type = call[2].type();
    const auto look_up = [&](Value table, Value ids, const char* name) {
      require_rank(table, 2, name);
      require_type(table, type, name);
      table = with_shape(table, {table.size(0), call[2].size(1)}, name);
      return widen_floats(take(table, fit(ids, tokens), 0));
    };
    Value sum = look_up(call[2], call[0], "word_embedding") +
                look_up(call[3], call[8] ? call[8] : iota(call.module, tokens[1]), "position_embedding");
    if (call[1]) sum = sum + look_up(call[4], call[1], "segment_embedding");
    const Value y = normalize(sum, {true, epsilon}, per_feature(call[5], sum, "gamma"),
                              per_feature(call[6], sum, "beta"));

    Value lengths = filled(call.module, DataType::int32, 0, {tokens[0]});
    if (call[7]) {
      const Value real = cast(is_equal(with_shape(call[7], tokens, "mask"), 1), DataType::int32);
      lengths = squeeze(reduce(real, Reducer::sum, {1}), 1);
    }
    return {cast(y, type), lengths, cast(sum, type)};
  };
}

}  // namespace

void add_normalization(Registry& ops) {
  // ONNX Runtime keeps this one in the default domain.
  ops.add("SimplifiedLayerNormalization", {.inputs = 2, .outputs = 2}, simplified_operator);
  ops.add("com.microsoft::SkipLayerNormalization", {.inputs = 3, .optional = 2, .outputs = 4},
          skip_operator<true>);
  ops.add("com.microsoft::SkipSimplifiedLayerNormalization", {.inputs = 3, .optional = 1, .outputs = 4},
          skip_operator<false>);
  ops.add("com.microsoft::EmbedLayerNormalization", {.optional = 8, .outputs = 3}, embed_operator);
}

}  // namespace supple::ops::microsoft
