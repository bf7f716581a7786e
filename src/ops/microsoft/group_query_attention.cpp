// The attention of language models, and the rotation that tells it positions.

#include "ops/microsoft/family.hpp"
#include "ops/microsoft/standard.hpp"
#include "ops/slicing.hpp"

namespace supple::ops::microsoft {
namespace {

using namespace ir;

/// `count` positions as one row, starting at the first element of `ids`.
Value counting_from(Value ids, Dim count) {
  const Value first = crop(flatten_from(cast(ids, DataType::int64), 0), 0, 0, 1);
  return unsqueeze(first + iota(ids.module(), count), 0);
}

/// How many features of each head a table of cosines rotates.
int64_t rotated_width(Value cosines) {
  require_rank(cosines, 2, "cos_cache");
  const int64_t width = cosines.module().specialize(2 * cosines.size(1));
  require<ModelError>(width > 0, "cos_cache has no columns");
  return width;
}

Expansion rotary_embedding_operator(Attributes& attributes) {
  require<UnsupportedError>(attributes.real("scale", 1) == 1, "a scale other than 1");
  attributes.ignore("is_packed_batching");  // It only lifts a limit on the number of tokens.
  const int64_t interleaved = attributes.integer("interleaved", 0);
  const int64_t width = attributes.integer("rotary_embedding_dim", 0);
  const int64_t stated_heads = attributes.integer("num_heads", 0);
  require<ModelError>(width == 0 || stated_heads > 0, "rotary_embedding_dim needs a positive num_heads");
  return [=](const Call& call) -> Values {
    const Value x = call[0];
    require_rank_at_least(x, 3, "input");
    const int64_t heads = stated_heads > 0 || x.rank() == 4
                              ? stated_heads
                              : call.module.specialize(x.size(2) / rotated_width(call[2]));
    Value ids = call[1];
    if (ids.rank() < 2) ids = counting_from(as_scalar(ids, "position_ids"), x.size(-2));
    return standard("RotaryEmbedding", {x, call[2], call[3], ids},
                    {{"interleaved", interleaved}, {"num_heads", heads}, {"rotary_embedding_dim", width}});
  };
}

/// Where the new tokens of each row of a batch go. Rows are padded on the right, so each has its own place.
struct Places {
  Dim total;      // The length of the longest row, with its new tokens.
  Value lengths;  // Of each row, with its new tokens: `[batch, 1]`.
  Value tokens;   // The position of each new token: `[batch, tokens]`.
};

Places find_places(const Call& call, Dim batch, Dim count) {
  Module& module = call.module;
  const Dim room = call[3] ? call[3].size(2) : 0;
  const Dim total = module.read_scalar(as_scalar(call[6], "total_sequence_length"));
  module.require(both(less_equal(count, total), less_equal(total, room + count)),
                 "total_sequence_length is {}, with {} new tokens and a past of {}", {total, count, room});
  require_type(call[5], DataType::int32, "seqlens_k");
  const Value last = cast(with_shape(flatten_from(call[5], 0), {batch}, "seqlens_k"), DataType::int64);
  // Looking each up among the positions checks it, and no layer has to wait for the host. A negative one
  // must not count from the end.
  const Value index = where(is_less(last, 0), last - number(module, total), last);
  const Value lengths = unsqueeze(take(iota(module, total), index, 0) + 1, 1);
  const Value starts = ir::apply(Formula::Max, lengths - number(module, count), 0);
  return {total, lengths, starts + iota(module, count)};
}

/// The cache with the new keys or values in their places.
Value updated(Value past, Value x, const Places& places) {
  if (!past) return x;
  require_type(past, x.type(), "the past");
  past = with_shape(past, with_size(x, 2, past.size(2)), "the past");
  const Shape added = with_size(x, 2, max(places.total - past.size(2), 0));
  const Value grown = concat({past, filled(x.module(), x.type(), 0, added)}, 2);
  const Value rows = reshape(places.tokens, {x.size(0), 1, x.size(2), 1});
  return scatter(grown, x, {rows}, {.sources = {0, 1, Gather::indexed, 3}, .fills_gaps = true});
}

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(Attributes& attributes)
      : query_heads_(read_positive(attributes, "num_heads")),
        key_heads_(read_positive(attributes, "kv_num_heads")),
        window_(attributes.integer("local_window_size", -1)),
        interleaved_(attributes.integer("rotary_interleaved", 0)),
        rotates_(attributes.flag("do_rotary")),
        causal_(attributes.flag("causal", true)),
        smooth_(attributes.integer("smooth_softmax", 0) == 1),
        settings_(read_attention_scale(attributes)) {
    settings_.emplace_back("softcap", attributes.real("softcap", 0));
    require<ModelError>(window_ == -1 || (window_ > 0 && causal_), "local_window_size cannot be {}", window_);
    refuse_inputs_from(attributes, 12, "k_scale, v_scale, q_norm_weight, k_norm_weight and query_seqlens");
    attributes.choice("k_quant_type", {"NONE"});
    attributes.choice("v_quant_type", {"NONE"});
    require<UnsupportedError>(!attributes.flag("sliding_window_cache"), "sliding_window_cache");
    require<UnsupportedError>(!attributes.flag("qk_output") && !attributes.has_output(3), "output_qk");
  }

  Values operator()(const Call& call) const {
    require<ModelError>(call[5] && call[6], "seqlens_k and total_sequence_length are needed");
    require<ModelError>(!call[3] == !call[4], "past_key and past_value must be given together");
    if (call[3]) {
      require_rank(call[3], 4, "past_key");
      require_rank(call[4], 4, "past_value");
      call.module.unify(call[3].size(2), call[4].size(2), "past_key {} and past_value {} differ in length",
                        {call[3].shape(), call[4].shape()});
    }
    auto [queries, keys, values] = read_operands(call);
    const Places places = find_places(call, queries.size(0), queries.size(2));
    if (rotates_) {
      queries = rotated(call, queries, places);
      keys = rotated(call, keys, places);
    }
    keys = updated(call[3], keys, places);
    values = updated(call[4], values, places);

    const auto in_use = [&](Value cache) { return slice(cache, 2, 0, places.total); };
    const Value term =
        add_terms(as_term(visible(places), -infinity), bias_term(call[10], queries.size(2), places.total));
    Values inputs{queries, in_use(keys), in_use(values), term};
    if (smooth_ || call[11]) add_sink(inputs, call[11]);
    return {join_heads(standard("Attention", inputs, settings_)[0]), keys, values};
  }

 private:
  std::array<Value, 3> read_operands(const Call& call) const {
    require<ModelError>(!call[1] == !call[2], "key and value must be given together");
    if (!call[1]) {
      const Dim first_value = Dim(query_heads_) + key_heads_;
      const Value all = split_heads(call[0], *(first_value + key_heads_).constant(), "query");
      return {slice(all, 1, 0, query_heads_), slice(all, 1, query_heads_, key_heads_),
              slice(all, 1, first_value, key_heads_)};
    }
    const Value queries = split_heads(call[0], query_heads_, "query");
    const auto like_queries = [&](Value x, const char* name) {
      require_type(x, queries.type(), name);
      return with_shape(split_heads(x, key_heads_, name), with_size(queries, 1, key_heads_), name);
    };
    return {queries, like_queries(call[1], "key"), like_queries(call[2], "value")};
  }

  Value rotated(const Call& call, Value x, const Places& places) const {
    require<ModelError>(call[7] && call[8], "do_rotary needs cos_cache and sin_cache");
    Value ids = places.tokens;
    if (call[9]) {
      const Value is_prompt = number(call.module, equal(places.total, x.size(2)), DataType::boolean);
      require_type(call[9], DataType::int64, "position_ids");
      ids = where(is_prompt, counting_from(call[9], x.size(2)), call[9]);
    }
    return standard("RotaryEmbedding", {x, call[7], call[8], ids},
                    {{"interleaved", interleaved_}, {"rotary_embedding_dim", rotated_width(call[7])}})[0];
  }

  /// Whether each new token may see each key.
  Value visible(const Places& places) const {
    Module& module = places.tokens.module();
    const Value key = iota(module, places.total);
    const Value is_real = is_less(key, along(places.lengths, 0, 4));
    if (!causal_) return is_real;
    const Value age = unsqueeze(unsqueeze(places.tokens, 1), 3) - key;
    const Value seen = is_real & is_at_most(0, age);
    return window_ > 0 ? seen & is_less(age, number(module, window_)) : seen;
  }

  /// A sink takes a share of each softmax and gives nothing: one more key and value, both zero, whose score
  /// is its term alone.
  void add_sink(Values& inputs, Value sinks) const {
    for (const int cache : {1, 2}) inputs[cache] = pad(inputs[cache], 2, 0, 1);
    const Value term = inputs[3];
    const Value score = sinks ? along(cast(with_shape(sinks, {query_heads_}, "head_sink"), term.type()), 1, 4)
                              : scalar(term.module(), term.type(), 0);
    const Shape rows = sizes(inputs[0], 0, 3);
    inputs[3] = concat({expand(term, join({rows, {term.size(3)}})), expand(score, join({rows, {1}}))}, 3);
  }

  int64_t query_heads_;
  int64_t key_heads_;
  int64_t window_;  // How many keys a token sees, its own among them; -1 for all.
  int64_t interleaved_;
  bool rotates_;
  bool causal_;
  bool smooth_;
  Settings settings_;
};

}  // namespace

void add_group_query_attention(Registry& ops) {
  ops.add("com.microsoft::RotaryEmbedding", {.inputs = 4}, rotary_embedding_operator);
  ops.add("com.microsoft::GroupQueryAttention", {.optional = 16, .outputs = 4},
          [](Attributes& attributes) -> Expansion { return GroupQueryAttention(attributes); });
}

}  // namespace supple::ops::microsoft
