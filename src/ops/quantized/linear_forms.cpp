// ONNX Runtime's quantized forms of float operators. Each dequantizes its inputs and does the float
// operator's work.

#include "ops/microsoft/standard.hpp"
#include "ops/quantized/steps.hpp"

namespace supple::ops {
namespace {

using namespace ir;
using microsoft::parse_as;

Values run_on(const Expansion& expansion, const Call& call, Values inputs) {
  return expansion({call.module, std::move(inputs), call.expand});
}

Value required(const Call& call, std::size_t index) {
  require<ModelError>(bool{call[index]}, "input {} is missing", index);
  return call[index];
}

Value zero_point_at(const Call& call, std::size_t index) {
  return call[index] ? as_scalar(call[index], "a zero point") : Value();
}

/// The input of this number, whose scale and zero point follow it.
Value input_at(const Call& call, std::size_t index) {
  return dequantize(required(call, index), as_scalar(required(call, index + 1), "a scale"),
                    zero_point_at(call, index + 2));
}

/// `y` with the scale of this number and the zero point after it, in the type of `like`.
Values output_at(const Call& call, std::size_t index, Value y, Value like) {
  return {
      quantize(y / as_scalar(required(call, index), "a scale"), zero_point_at(call, index + 1), like.type())};
}

Expansion unary(Expansion work) {
  return [work = std::move(work)](const Call& call) {
    return output_at(call, 3, run_on(work, call, {input_at(call, 0)})[0], call[0]);
  };
}

Expansion binary(Formula formula) {
  return [formula](const Call& call) {
    return output_at(call, 6, ir::apply(formula, input_at(call, 0), input_at(call, 3)), call[0]);
  };
}

Expansion pooling(const char* name, Attributes& attributes) {
  const Expansion pool = parse_as(name, attributes);
  if (!attributes.flag("channels_last")) return unary(pool);
  return unary([pool](const Call& call) -> Values {
    require_rank_at_least(call[0], 3, "X");
    const int last = call[0].rank() - 1;
    return {move_axis(run_on(pool, call, {move_axis(call[0], last, 1)})[0], 1, last)};
  });
}

Expansion softmax_operator(Attributes& attributes) {
  const bool flattens = attributes.get<int64_t>("opset") < 13;
  const int64_t stated_axis = attributes.integer("axis", -1);
  return unary([=](const Call& call) -> Values {
    const Value x = call[0];
    const int axis = resolve_axis(stated_axis, x.rank());
    if (flattens) return {reshape(softmax(flatten_from(x, axis)), x.shape())};
    return {move_axis(softmax(move_axis(x, axis, x.rank() - 1)), x.rank() - 1, axis)};
  });
}

Expansion concat_operator(Attributes& attributes) {
  return [join_parts = parse_as("Concat", attributes)](const Call& call) {
    require<ModelError>(call.inputs.size() % 3 == 2, "each input needs a scale and a zero point");
    Values parts;
    for (std::size_t index = 2; index < call.inputs.size(); index += 3) {
      parts.push_back(output_at(call, 0, input_at(call, index), call[1])[0]);
    }
    return run_on(join_parts, call, std::move(parts));
  };
}

Values where_operator(const Call& call) {
  return output_at(call, 7, where(call[0], input_at(call, 1), input_at(call, 4)), call[1]);
}

/// The activations stay float32, which is closer to the model that was quantized.
Expansion lstm_operator(Attributes& attributes) {
  return [lstm = parse_as("LSTM", attributes)](const Call& call) {
    Values inputs(8);
    for (std::size_t index = 0; index < inputs.size(); ++index) inputs[index] = call[index];
    for (const int index : {1, 2}) {
      require_rank(call[index], 3, index == 1 ? "W" : "R");
      const auto factor = [&](int number) {
        const Value given = required(call, number);
        return reshape(given, {call[index].size(0), 1, given.rank() == 2 ? given.size(1) : 1});
      };
      inputs[index] =
          transpose_matrices(dequantize(call[index], factor(6 + 2 * index), factor(7 + 2 * index)));
    }
    return run_on(lstm, call, std::move(inputs));
  };
}

Expansion attention_operator(Attributes& attributes) {
  return [attention = parse_as("com.microsoft::Attention", attributes)](const Call& call) {
    const Value x = dequantize(call[0], as_scalar(call[3], "input_scale"), zero_point_at(call, 6));
    const DataType type = call[2].type();
    return run_on(
        attention, call,
        {cast(x, type), cast(dequantize(call[1], call[4], call[7]), type), call[2], call[5], call[8]});
  };
}

Expansion embedding_operator(Attributes& attributes) {
  return [embed = parse_as("com.microsoft::EmbedLayerNormalization", attributes)](const Call& call) {
    Values inputs{call[0], call[1]};
    for (std::size_t index = 2; index < 7; ++index) {
      inputs.push_back(call[index] ? dequantize(call[index], as_scalar(required(call, index + 6), "a scale"),
                                                zero_point_at(call, index + 11))
                                   : Value());
    }
    inputs.push_back(call[7]);
    return run_on(embed, call, std::move(inputs));
  };
}

}  // namespace

void add_linear_forms(Registry& ops) {
  ops.add("com.microsoft::QAttention", {.inputs = 5, .optional = 4, .outputs = 2}, attention_operator);
  ops.add("com.microsoft::QEmbedLayerNormalization", {.optional = 17, .outputs = 2}, embedding_operator);
  constexpr Signature one_input{.inputs = 2, .optional = 3};
  constexpr Signature two_inputs{.inputs = 2, .optional = 6};
  ops.add("com.microsoft::QLinearAdd", two_inputs, binary(Formula::Add));
  ops.add("com.microsoft::QLinearMul", two_inputs, binary(Formula::Mul));
  for (const char* name : {"Sigmoid", "LeakyRelu"}) {
    ops.add(fmt::format("com.microsoft::QLinear{}", name), one_input,
            [name](Attributes& attributes) { return unary(parse_as(name, attributes)); });
  }
  for (const char* name : {"AveragePool", "GlobalAveragePool"}) {
    ops.add(fmt::format("com.microsoft::QLinear{}", name), one_input,
            [name](Attributes& attributes) { return pooling(name, attributes); });
  }
  ops.add("com.microsoft::QLinearSoftmax", one_input, softmax_operator);
  ops.add("com.microsoft::QLinearConcat", {.inputs = 5, .optional = Signature::many}, concat_operator);
  ops.add("com.microsoft::QLinearWhere", {.inputs = 9}, where_operator);
  ops.add("com.microsoft::DynamicQuantizeLSTM", {.inputs = 3, .optional = 9, .outputs = 3}, lstm_operator);
}

}  // namespace supple::ops
