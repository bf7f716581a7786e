#include "ops/microsoft/standard.hpp"

namespace supple::ops::microsoft {

using namespace ir;

Expansion parse_as(std::string_view name, Attributes& attributes) {
  return standard_operators().find(name)->parse(attributes);
}

Values standard(std::string_view name, Values inputs, const Settings& settings, int outputs) {
  Attributes attributes(newest_opset, static_cast<int>(inputs.size()), std::vector(outputs, true), {});
  for (const auto& [setting, value] : settings) attributes.add(setting, value);
  Module& module = inputs[0].module();
  Values results = parse_as(name, attributes)(Call{module, std::move(inputs)});
  results.resize(outputs);
  return results;
}

void refuse_inputs_from(const Attributes& attributes, int count, const char* names) {
  require<UnsupportedError>(attributes.input_count() <= count, "the inputs {}", names);
}

Settings read_attention_scale(Attributes& attributes) {
  const float scale = attributes.real("scale", 0);
  return scale == 0 ? Settings{} : Settings{{"scale", scale}};
}

int64_t read_positive(Attributes& attributes, const char* name) {
  const auto value = attributes.get<int64_t>(name);
  require<ModelError>(value > 0, "{} must be positive, not {}", name, value);
  return value;
}

Value split_heads(Value x, int64_t heads, const char* name) {
  require_rank(x, 3, name);
  return move_axis(split_axis(x, 2, heads, x.size(2) / heads), 2, 1);
}

Value join_heads(Value x) { return merge_axes(move_axis(x, 1, 2), 2); }

Value add_terms(Value a, Value b) { return a && b ? a + b : a ? a : b; }

Value as_term(Value visible, double hidden) {
  return where(visible, scalar(visible.module(), DataType::float32, 0), hidden);
}

Value bias_term(Value bias, Dim queries, Dim keys) {
  if (!bias) return {};
  require_rank(bias, 4, "attention_bias");
  const Shape shape{bias.size(0), bias.size(1), queries, keys};
  return cast(widen_floats(with_shape(bias, shape, "attention_bias")), DataType::float32);
}

}  // namespace supple::ops::microsoft
