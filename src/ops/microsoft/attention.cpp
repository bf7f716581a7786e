// Attention, which includes the projection of its input, and MultiHeadAttention, which does not.

#include <algorithm>

#include "ops/microsoft/family.hpp"
#include "ops/microsoft/standard.hpp"
#include "ops/slicing.hpp"

namespace supple::ops::microsoft {
namespace {

using namespace ir;

/// Each as `[batch, heads, positions, features]`.
struct Operands {
  Value queries;
  Value keys;
  Value values;
};

/// Whether each query may see each key, going by any of the forms that a padding mask takes.
Value unpadded(Value mask, Dim batch, Dim queries, Dim keys) {
  require<ModelError>(is_integer(mask.type()), "the mask is {}, but must hold integers", mask.type());
  require<UnsupportedError>(mask.rank() != 4, "a mask of 4 dimensions");
  if (mask.rank() == 3) return unsqueeze(is_less(0, with_shape(mask, {batch, queries, keys}, "the mask")), 1);
  if (mask.rank() == 2) return reshape(is_less(0, expand(mask, {batch, keys})), {batch, 1, 1, keys});

  // Where each row's tokens end and, if the mask goes on, where they start.
  require_rank(mask, 1, "the mask");
  Module& module = mask.module();
  module.require(either(equal(mask.size(0), batch), equal(mask.size(0), 2 * batch)),
                 "a batch of {} needs a mask of one or two numbers for each row, not {}",
                 {batch, mask.shape()});
  const auto part = [&](Dim start) {
    return along(cast(crop(mask, 0, start, batch), DataType::int64), 0, 4);
  };
  const Value position = iota(module, keys);
  const Value before_end = is_less(position, part(0));
  return mask.size(0) == batch ? before_end : before_end & is_at_most(part(batch), position);
}

/// What the two operators share.
class Attend {
 public:
  explicit Attend(Attributes& attributes)
      : heads(read_positive(attributes, "num_heads")),
        settings_(read_attention_scale(attributes)),
        hidden_(attributes.real("mask_filter_value", -10000)),
        causal_(attributes.flag("unidirectional")),
        outputs_(attributes.has_output(3) ? 4 : 1) {
    settings_.emplace_back("qk_matmul_output_mode", int64_t{2});
  }

  /// The result and, if the node names them, the scores. The first `past` keys precede the first query.
  std::pair<Value, Value> operator()(const Operands& x, Dim past, Value mask, Value bias) const {
    Module& module = x.queries.module();
    const Dim queries = x.queries.size(2);
    const Dim keys = x.keys.size(2);
    Value term = bias_term(bias, queries, keys);
    if (mask) term = add_terms(term, as_term(unpadded(mask, x.queries.size(0), queries, keys), hidden_));
    if (causal_) {
      Value visible = is_at_most(diagonals(module, queries, keys), number(module, past));
      // The last query sees every key, however many there are.
      if (!module.assume(equal(keys, past + queries))) {
        visible = visible | is_equal(positions(module, queries, 0, 2), number(module, queries - 1));
      }
      term = add_terms(term, as_term(visible, -infinity));
    }
    const Values results = standard("Attention", {x.queries, x.keys, x.values, term}, settings_, outputs_);
    return {join_heads(results[0]), outputs_ > 1 ? results[3] : Value()};
  }

  int64_t heads;

 private:
  Settings settings_;
  float hidden_;
  bool causal_;
  int outputs_;
};

Expansion attention_operator(Attributes& attributes) {
  require<UnsupportedError>(!attributes.flag("do_rotary"), "do_rotary");
  require<UnsupportedError>(!attributes.flag("past_present_share_buffer"), "past_present_share_buffer");
  attributes.ignore("rotary_embedding_dim");
  const auto stated = attributes.integers("qkv_hidden_sizes");
  require<ModelError>(!stated || (stated->size() == 3 && std::ranges::min(*stated) > 0),
                      "qkv_hidden_sizes must be 3 positive sizes");
  const bool gives_present = attributes.has_output(1);
  return [=, attend = Attend(attributes)](const Call& call) -> Values {
    const DataType type = call[0].type();
    require_rank(call[0], 3, "input");
    require_rank(call[1], 2, "weights");
    require_type(call[1], type, "weights");
    require_type(call[2], type, "bias");
    require_type(call[4], type, "past");
    const Dim total = call[1].size(1);
    const Shape widths = stated ? Shape(stated->begin(), stated->end()) : Shape(3, total / 3);
    call.module.require(equal(widths[0] + widths[1] + widths[2], total),
                        "the weights {} do not divide into queries, keys and values of {}",
                        {call[1].shape(), widths});
    Value all = matmul(widen_floats(call[0]), widen(call[1]));
    if (call[2]) all = all + widen(with_shape(call[2], {total}, "bias"));
    const auto part = [&](Dim start, Dim width) {
      return split_heads(slice(all, 2, start, width), attend.heads, "input");
    };
    Operands x{part(0, widths[0]), part(widths[0], widths[1]), part(widths[0] + widths[1], widths[2])};

    Value present;
    if (call[4] || gives_present)
      present = cast(concat({unsqueeze(x.keys, 0), unsqueeze(x.values, 0)}, 0), type);
    if (call[4]) {
      require_rank(call[4], 5, "past");
      present = concat({call[4], present}, 3);
      x.keys = widen(squeeze(slice(present, 0, 0, 1), 0));
      x.values = widen(squeeze(slice(present, 0, 1, 1), 0));
    }
    return {cast(attend(x, call[4] ? call[4].size(3) : 0, call[3], call[5]).first, type), present};
  };
}

/// Part `index` of the `count` that are packed as `[batch, positions, heads, count, features]`.
Value unpack(Value x, int64_t heads, int index, int count, const char* name) {
  require_rank(x, 5, name);
  x = with_shape(x, {x.size(0), x.size(1), heads, count, x.size(4)}, name);
  return move_axis(squeeze(slice(x, 3, index, 1), 3), 2, 1);
}

/// The first four inputs of MultiHeadAttention, in any of their layouts.
Operands read_operands(const Call& call, int64_t heads) {
  const auto by_heads = [&](Value x, const char* name) {
    require_type(x, call[0].type(), name);
    return x.rank() == 4 ? with_shape(x, with_size(x, 1, heads), name) : split_heads(x, heads, name);
  };
  Operands x;
  if (!call[1]) {
    require<ModelError>(!call[2], "value needs key");
    x = {unpack(call[0], heads, 0, 3, "query"), unpack(call[0], heads, 1, 3, "query"),
         unpack(call[0], heads, 2, 3, "query")};
  } else if (!call[2]) {
    x = {split_heads(call[0], heads, "query"), unpack(call[1], heads, 0, 2, "key"),
         unpack(call[1], heads, 1, 2, "key")};
  } else {
    x = {split_heads(call[0], heads, "query"), by_heads(call[1], "key"), by_heads(call[2], "value")};
  }
  if (!call[3]) return x;

  require_type(call[3], call[0].type(), "bias");
  const Dim depth = x.queries.size(3);
  const Value bias = with_shape(call[3], {heads * (2 * depth + x.values.size(3))}, "bias");
  const auto add = [&](Value& operand, int index, Dim features) {
    const Value part = reshape(slice(bias, 0, index * heads * depth, heads * features), {heads, 1, features});
    operand = operand + fit(part, operand.shape());
  };
  add(x.queries, 0, depth);
  if (call[1] && call[1].rank() == 4) return x;  // These come from a cache, and have their bias.
  add(x.keys, 1, depth);
  add(x.values, 2, x.values.size(3));
  return x;
}

Expansion multi_head_attention_operator(Attributes& attributes) {
  refuse_inputs_from(attributes, 8, "past_sequence_length and cache_indirection");
  return [attend = Attend(attributes)](const Call& call) -> Values {
    require<ModelError>(!call[6] == !call[7], "past_key and past_value must be given together");
    Operands x = read_operands(call, attend.heads);
    if (call[6]) {
      require_rank(call[6], 4, "past_key");
      require_rank(call[7], 4, "past_value");
      x.keys = concat({call[6], x.keys}, 2);
      x.values = concat({call[7], x.values}, 2);
    }
    const auto [y, scores] = attend(x, call[6] ? call[6].size(2) : 0, call[4], call[5]);
    return {y, x.keys, x.values, scores};
  };
}

}  // namespace

void add_attention(Registry& ops) {
  ops.add("com.microsoft::Attention", {.inputs = 2, .optional = 5, .outputs = 2}, attention_operator);
  ops.add("com.microsoft::MultiHeadAttention", {.optional = 9, .outputs = 4}, multi_head_attention_operator);
}

}  // namespace supple::ops::microsoft
