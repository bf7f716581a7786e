// Attention is spelt as products and a softmax, which the passes fuse as they do an exporter's.

#include <cmath>

#include "ops/slicing.hpp"

namespace supple::ops {
namespace {

using namespace ir;

/// `x` as `[batch, heads, positions, features]`. With three axes, its heads lie side by side.
Value split_heads(Value x, int64_t heads, const char* attribute) {
  if (x.rank() == 4) return x;
  require<ModelError>(x.rank() == 3, "3 or 4 dimensions are needed, not {}", to_string(x.shape()));
  require<ModelError>(heads > 0, "an input of 3 dimensions needs a positive {}", attribute);
  return move_axis(split_axis(x, 2, heads, x.size(2) / heads), 2, 1);
}

/// Undoes `split_heads` for an input of that rank.
Value join_heads(Value x, int rank) { return rank == 4 ? x : merge_axes(move_axis(x, 1, 2), 2); }

/// `x` times `scale`, which by default is `1 / sqrt(depth)`.
Value scaled_for_depth(Value x, std::optional<float> scale, Dim depth) {
  if (scale) return scaled(x, *scale);
  depth = max(depth, 1);  // A product over no features is 0 at any scale.
  if (const auto known = depth.constant()) return scaled(x, 1 / std::sqrt(*known));
  return x / apply(Formula::Sqrt, number(x.module(), depth, x.type()));
}

/// Keys or values, with each head repeated for the heads of `query` that share it.
Value shared_heads(Value x, Value query, Value keys, Dim features, const char* name) {
  const Dim heads = keys.size(1);
  const Dim repeats = query.size(1) / max(heads, 1);
  x.module().require(equal(heads * repeats, query.size(1)), "{} heads of queries cannot share {} of keys",
                     {query.size(1), heads});
  x = with_shape(widen_floats(x), {query.size(0), heads, keys.size(2), features}, name);
  return repeat_each(cast(x, query.type()), 1, repeats);
}

Value scores_of(Value query, Value keys, std::optional<float> scale) {
  const Value product =
      matmul(query, transpose_matrices(shared_heads(keys, query, keys, query.size(3), "K")));
  return scaled_for_depth(product, scale, query.size(3));
}

class AttentionOperator {
 public:
  explicit AttentionOperator(Attributes& attributes)
      : query_heads_(attributes.integer("q_num_heads", 0)),
        key_heads_(attributes.integer("kv_num_heads", 0)),
        scale_(attributes.find<float>("scale")),
        softcap_(attributes.real("softcap", 0)),
        left_(attributes.integer("left_window_size", -1)),
        right_(attributes.integer("right_window_size", -1)),
        shown_stage_(attributes.integer("qk_matmul_output_mode", 0)),
        precise_(attributes.type("softmax_precision") == DataType::float64),
        shows_stage_(attributes.has_output(3)) {
    require<ModelError>(left_ >= -1 && right_ >= -1, "a window's size cannot be below -1");
    require<ModelError>(0 <= shown_stage_ && shown_stage_ <= 3, "qk_matmul_output_mode cannot be {}",
                        shown_stage_);
    if (attributes.flag("is_causal")) right_ = 0;
  }

  Values operator()(const Call& call) const {
    const DataType type = call[0].type();
    require_type(call[1], type, "K");
    require_rank(call[1], call[0].rank(), "K");
    require_rank(call[2], call[0].rank(), "V");
    require<ModelError>(!call[4] == !call[5], "past_key and past_value must be given together");
    require<ModelError>(!call[4] || !call[6], "past_key and nonpad_kv_seqlen cannot both be given");
    const Value query = widen_floats(split_heads(call[0], query_heads_, "q_num_heads"));
    const Value keys = with_past(call[4], split_heads(call[1], key_heads_, "kv_num_heads"));
    const Value values = with_past(call[5], split_heads(call[2], key_heads_, "kv_num_heads"));

    const Value scores = scores_of(query, keys, scale_);
    const Value capped = softcap_ != 0 ? apply(Formula::Tanh, scores / softcap_) * softcap_ : scores;
    const Value bias = make_bias(call, scores);
    const Value biased = bias ? capped + bias : capped;
    const Value weights = cast(softmax(precise_ ? cast(biased, DataType::float64) : biased), query.type());

    // A query that may see no key gives zeros. Only a limit on the right leaves each query its first key.
    Value sees_nothing;
    if (call[3] || call[6] || left_ >= 0)
      sees_nothing = is_equal(reduce(bias, Reducer::max, {bias.rank() - 1}), -infinity);
    const auto zeroed = [&](Value x) { return sees_nothing ? where(sees_nothing, 0, x) : x; };
    const Value y = zeroed(matmul(weights, shared_heads(values, query, keys, values.size(3), "V")));
    Values outputs{cast(join_heads(y, call[0].rank()), type), keys, values};
    if (shows_stage_) {
      outputs.push_back(
          cast(shown_stage_ == 3 ? zeroed(weights) : Values{scores, capped, biased}[shown_stage_], type));
    }
    return outputs;
  }

 private:
  static Value with_past(Value past, Value x) {
    if (!past) return x;
    require_rank(past, 4, "the past");
    return concat({past, x}, 2);
  }

  /// Whether each query may see each key, going by their positions; null if all may.
  Value make_visibility(const Call& call, Value scores) const {
    Module& module = call.module;
    Value visible;
    const auto restrict_to = [&](Value allowed) { visible = visible ? visible & allowed : allowed; };
    Value offset = number(module, call[4] ? call[4].size(2) : 0);
    if (call[6]) {
      require_type(call[6], DataType::int64, "nonpad_kv_seqlen");
      const Value lengths = along(with_shape(call[6], {scores.size(0)}, "nonpad_kv_seqlen"), 0, 4);
      restrict_to(is_less(iota(module, scores.size(3)), lengths));
      offset = lengths - number(module, scores.size(2));
    }
    if (left_ < 0 && right_ < 0) return visible;
    const Value ahead = diagonals(module, scores.size(2), scores.size(3)) - offset;
    if (left_ >= 0) restrict_to(is_at_most(number(module, -left_), ahead));
    if (right_ >= 0) restrict_to(is_at_most(ahead, number(module, right_)));
    return visible;
  }

  /// What is added to the scores; null for nothing.
  Value make_bias(const Call& call, Value scores) const {
    const auto as_bias = [&](Value mask) {
      if (mask.type() != DataType::boolean) return cast(mask, scores.type());
      return where(mask, scalar(call.module, scores.type(), 0), -infinity);
    };
    const Value visible = make_visibility(call, scores);
    if (!call[3]) return visible ? as_bias(visible) : Value();
    Value bias = as_bias(call[3]);
    if (bias.rank() == 0) bias = unsqueeze(bias, 0);
    const Dim missing = scores.size(3) - bias.size(-1);
    if (call[3].rank() > 0 && !call.module.assume(equal(bias.size(-1), scores.size(3)))) {
      call.module.require(less_equal(0, missing), "attn_mask {} has more keys than the scores {}",
                          {bias.shape(), scores.shape()});
      bias = pad(bias, bias.rank() - 1, 0, missing, scalar(call.module, scores.type(), -infinity));
    }
    bias = fit(bias, scores.shape());
    return visible ? bias + as_bias(visible) : bias;
  }

  int64_t query_heads_;
  int64_t key_heads_;
  std::optional<float> scale_;
  float softcap_;
  int64_t left_;   // How many keys before its own position a query sees; -1 for all.
  int64_t right_;  // Likewise after it.
  int64_t shown_stage_;
  bool precise_;
  bool shows_stage_;
};

/// Each head keeps a matrix that maps keys to values. Each token decays it, writes to it, and reads from it.
class LinearAttention {
 public:
  explicit LinearAttention(Attributes& attributes)
      : query_heads_(attributes.get<int64_t>("q_num_heads")),
        key_heads_(attributes.get<int64_t>("kv_num_heads")),
        heads_(attributes.integer("v_num_heads", 0)),
        gives_states_(attributes.has_output(2)) {
    attributes.ignore("chunk_size");
    const int rule = attributes.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
    decays_ = rule <= 1;
    corrects_ = rule % 2 == 0;
    if (const float scale = attributes.real("scale", 0); scale != 0) scale_ = scale;
    require<ModelError>(query_heads_ > 0 && key_heads_ > 0 && query_heads_ % key_heads_ == 0,
                        "{} heads of queries cannot share {} of keys", query_heads_, key_heads_);
    require<ModelError>(heads_ == 0 || (heads_ > 0 && query_heads_ == key_heads_ && heads_ % key_heads_ == 0),
                        "{} heads of values do not fit {} of queries and {} of keys", heads_, query_heads_,
                        key_heads_);
    if (heads_ == 0) heads_ = key_heads_;
  }

  Values operator()(const Call& call) const {
    require<ModelError>(!call[4] != decays_, "decay must be given exactly for the gated update rules");
    require<ModelError>(!call[5] != corrects_, "beta must be given exactly for the delta update rules");
    const Value keys = repeat_each(by_heads(call, 1, key_heads_, "key"), 2, heads_ / key_heads_);
    const Value values = by_heads(call, 2, heads_, "value");
    Value queries = by_heads(call, 0, query_heads_, "query");
    const Dim depth =
        call.module.unify(queries.size(4), keys.size(4), "queries have {} features, and keys {}",
                          {queries.size(4), keys.size(4)});
    // The queries that share a state are the rows of one matrix.
    queries = query_heads_ == key_heads_ ? repeat_each(queries, 2, heads_ / key_heads_)
                                         : split_axis(squeeze(queries, 3), 2, heads_, query_heads_ / heads_);
    Value decays;
    if (decays_) decays = fit(apply(Formula::Exp, by_heads(call, 4, heads_, "decay")), keys.shape());
    Value rates;
    if (corrects_) rates = fit(move_axis(by_heads(call, 5, 1, "beta"), 4, 2), values.shape());

    const auto step = [&](Value time, const Values& states) {
      const auto now = [&](Value x) { return take(x, time, 1); };
      const Value key = now(keys);
      const Value kept = decays ? states[0] * transpose_matrices(now(decays)) : states[0];
      const Value update = rates ? now(rates) * (now(values) - matmul(key, kept)) : now(values);
      const Value state = kept + transpose_matrices(key) * update;
      Trip trip{{state}, {matmul(now(queries), state)}};
      if (gives_states_) trip.elements.push_back(state);
      return trip;
    };
    const Shape shape{keys.size(0), heads_, depth, values.size(4)};
    const Value initial = call[3] ? cast(widen_floats(with_shape(call[3], shape, "past_state")), keys.type())
                                  : filled(call.module, keys.type(), 0, shape);
    const Values results = for_each_step(call.module, keys.size(1), {initial}, step);
    const DataType state_type = (call[3] ? call[3] : call[0]).type();
    const Value y = scaled_for_depth(flatten_from(move_axis(results[1], 0, 1), 2), scale_, depth);
    return {cast(y, call[0].type()), cast(results[0], state_type),
            gives_states_ ? cast(move_axis(results[2], 0, 1), state_type) : Value()};
  }

 private:
  /// An input as `[batch, tokens, heads, 1, features]`.
  static Value by_heads(const Call& call, int index, int64_t heads, const char* name) {
    require_rank(call[0], 3, "query");
    require_rank(call[index], 3, name);
    require_type(call[index], call[0].type(), name);
    const Value x = with_shape(widen_floats(call[index]), with_size(call[0], 2, call[index].size(2)), name);
    return unsqueeze(split_axis(x, 2, heads, x.size(2) / heads), 3);
  }

  int64_t query_heads_;
  int64_t key_heads_;
  int64_t heads_;  // Of the values and the states.
  std::optional<float> scale_;
  bool decays_ = false;
  bool corrects_ = false;
  bool gives_states_;
};

Expansion rotary_embedding_operator(Attributes& attributes) {
  const bool interleaved = attributes.flag("interleaved");
  const int64_t heads = attributes.integer("num_heads", 0);
  const int64_t stated_width = attributes.integer("rotary_embedding_dim", 0);
  return [=](const Call& call) -> Values {
    const Value x = widen_floats(split_heads(call[0], heads, "num_heads"));
    const Dim width = stated_width != 0 ? Dim(stated_width) : x.size(3);
    const Dim half = width / 2;
    call.module.require(
        both(equal(2 * half, width), both(less_equal(0, width), less_equal(width, x.size(3)))),
        "cannot rotate {} of {} features in pairs", {width, x.size(3)});
    const auto factors = [&](Value cache, const char* name) {
      require_type(cache, call[0].type(), name);
      require_rank(cache, call[3] ? 2 : 3, name);
      cache = with_shape(cache, with_size(cache, cache.rank() - 1, half), name);
      if (call[3]) {
        require_rank(call[3], 2, "position_ids");
        cache = take(cache, call[3], 0);
      }
      return fit(unsqueeze(widen(cache), 1), with_size(x, 3, half));
    };
    const Value cosines = factors(call[1], "cos_cache");
    const Value sines = factors(call[2], "sin_cache");
    const Value first = slice(x, 3, 0, half, interleaved ? 2 : 1);
    const Value second = interleaved ? slice(x, 3, 1, half, 2) : slice(x, 3, half, half);
    Values parts{cosines * first - sines * second, sines * first + cosines * second};
    if (interleaved) parts = {merge_axes(concat({unsqueeze(parts[0], 4), unsqueeze(parts[1], 4)}, 4), 3)};
    parts.push_back(slice(x, 3, width, x.size(3) - width));
    return {cast(join_heads(concat(parts, 3), call[0].rank()), call[0].type())};
  };
}

Expansion flex_attention_operator(Attributes& attributes) {
  const auto scale = attributes.find<float>("scale");
  const auto precision = attributes.type("softmax_precision");
  const Body* on_scores = attributes.find<const Body*>("score_mod").value_or(nullptr);
  const Body* on_weights = attributes.find<const Body*>("prob_mod").value_or(nullptr);
  for (const Body* body : {on_scores, on_weights}) {
    if (body != nullptr) require_counts(*body, 1, 1);
  }
  return [=](const Call& call) -> Values {
    const DataType type = call[0].type();
    for (int index = 0; const char* name : {"Q", "K", "V"}) {
      require_type(call[index], type, name);
      require_rank(call[index++], 4, name);
    }
    const auto modified = [&](const Body* body, Value x, const char* name) {
      if (body == nullptr) return x;
      const Value y = call.expand(*body, {x})[0];
      require<UnsupportedError>(!y.opaque(), "{}, whose rank only a run can tell", name);
      require_type(y, x.type(), name);
      return with_shape(y, x.shape(), name);
    };
    const Value query = widen_floats(call[0]);
    const Value scores = cast(scores_of(query, call[1], scale), precision.value_or(query.type()));
    const Value weights =
        modified(on_weights, softmax(modified(on_scores, scores, "score_mod's output")), "prob_mod's output");
    const Value values = shared_heads(call[2], query, call[1], call[2].size(3), "V");
    return {cast(matmul(cast(weights, query.type()), values), type)};
  };
}

}  // namespace

void add_attention(Registry& ops) {
  ops.add("Attention", {.since = 23, .inputs = 3, .optional = 4, .outputs = 4},
          [](Attributes& attributes) -> Expansion { return AttentionOperator(attributes); });
  ops.add("LinearAttention", {.since = 27, .inputs = 3, .optional = 3, .outputs = 3},
          [](Attributes& attributes) -> Expansion { return LinearAttention(attributes); });
  ops.add("RotaryEmbedding", {.since = 23, .inputs = 3, .optional = 1}, rotary_embedding_operator);
  ops.add("ai.onnx.preview::FlexAttention", {.inputs = 3}, flex_attention_operator);
}

}  // namespace supple::ops
