// Arithmetic, comparisons, logic and conversions.

#include "ops/common.hpp"
#include "ops/conversions.hpp"
#include "ops/text/text.hpp"

namespace supple::ops {
namespace {

using namespace ir;

enum class Operands : std::uint8_t { any, booleans, integers, swapped };

/// An operator that is one formula.
struct Row {
  const char* name;
  Formula formula;
  int since = 1;
  Operands operands = Operands::any;
};

constexpr Row rows[] = {
    {"Abs", Formula::Abs},
    {"Neg", Formula::Neg},
    {"Sign", Formula::Sign, 9},
    {"Ceil", Formula::Ceil},
    {"Floor", Formula::Floor},
    {"Round", Formula::Round, 11},
    {"Reciprocal", Formula::Reciprocal},
    {"Sqrt", Formula::Sqrt},
    {"Exp", Formula::Exp},
    {"Log", Formula::Log},
    {"Sin", Formula::Sin},
    {"Cos", Formula::Cos},
    {"Tan", Formula::Tan},
    {"Asin", Formula::Asin},
    {"Acos", Formula::Acos},
    {"Atan", Formula::Atan},
    {"Sinh", Formula::Sinh, 9},
    {"Cosh", Formula::Cosh, 9},
    {"Asinh", Formula::Asinh, 9},
    {"Acosh", Formula::Acosh, 9},
    {"Atanh", Formula::Atanh, 9},
    {"Tanh", Formula::Tanh},
    {"Relu", Formula::Relu},
    {"Sigmoid", Formula::Sigmoid},
    {"Softplus", Formula::Softplus},
    {"Add", Formula::Add},
    {"Sub", Formula::Sub},
    {"Mul", Formula::Mul},
    {"Div", Formula::Div},
    {"Equal", Formula::Equal},
    {"Less", Formula::Less},
    {"LessOrEqual", Formula::LessOrEqual, 12},
    {"Greater", Formula::Less, 1, Operands::swapped},
    {"GreaterOrEqual", Formula::LessOrEqual, 12, Operands::swapped},
    {"Not", Formula::Not},
    {"And", Formula::And, 1, Operands::booleans},
    {"Or", Formula::Or, 1, Operands::booleans},
    {"Xor", Formula::Xor, 1, Operands::booleans},
    {"BitwiseAnd", Formula::And, 18, Operands::integers},
    {"BitwiseOr", Formula::Or, 18, Operands::integers},
    {"BitwiseXor", Formula::Xor, 18, Operands::integers},
    {"Where", Formula::Where, 9},
};

void require_integers(Value x) {
  require<ModelError>(is_integer(x.type()), "integers are needed, not {}", x.type());
}

Values expand_row(const Row& row, const Call& call) {
  if (row.formula == Formula::Equal && call[0].type() == DataType::string)
    return {equal_strings(call[0], call[1])};
  if (row.operands == Operands::booleans) require_type(call[0], DataType::boolean, "A");
  if (row.operands == Operands::integers) require_integers(call[0]);
  if (row.operands == Operands::swapped) return {ir::apply(row.formula, call[1], call[0])};
  return {ir::apply(row.formula, call.inputs)};
}

/// Combines any number of inputs, in the type in which they are computed.
Value fold(Formula formula, const Call& call) {
  Value result;
  for (const Value input : call.inputs) {
    require_type(input, call[0].type(), "an input");
    result = result ? ir::apply(formula, result, widen(input)) : widen(input);
  }
  return result;
}

Expansion variadic(Formula formula) {
  return [=](const Call& call) -> Values { return {cast(fold(formula, call), call[0].type())}; };
}

/// Erf takes integers in its first opsets.
Values erf_operator(const Call& call) {
  return {cast(apply(Formula::Erf, widen_to_floats(call[0])), call[0].type())};
}

Values mean_operator(const Call& call) {
  const Value sum = widen_floats(fold(Formula::Add, call));
  return {cast(sum / static_cast<double>(call.inputs.size()), call[0].type())};
}

Values pow_operator(const Call& call) {
  const Value base = call[0];
  const Value exponent = call[1];
  require<ModelError>(base.type() != DataType::boolean && exponent.type() != DataType::boolean,
                      "Pow is not defined for bool");
  DataType type = math::compute_type(base.type());
  if (!is_float(type) && exponent.type() != base.type()) {
    type = is_float(exponent.type()) ? DataType::float64 : DataType::int64;
  }
  return {cast(ir::apply(Formula::Pow, cast(base, type), cast(exponent, type)), base.type())};
}

Expansion mod_operator(Attributes& attributes) {
  const Formula formula = attributes.flag("fmod") ? Formula::Remainder : Formula::Mod;
  return [=](const Call& call) -> Values { return {ir::apply(formula, call.inputs)}; };
}

Expansion clip_operator(Attributes& attributes) {
  if (attributes.opset() < 11) {
    require<ModelError>(attributes.input_count() == 1, "min and max are attributes before opset 11");
    const float low = attributes.real("min", std::numeric_limits<float>::lowest());
    const float high = attributes.real("max", std::numeric_limits<float>::max());
    return [=](const Call& call) -> Values {
      return {cast(clip(widen_floats(call[0]), low, high), call[0].type())};
    };
  }
  return [](const Call& call) -> Values {
    const Value low = call[1] ? as_scalar(call[1], "min") : Value();
    const Value high = call[2] ? as_scalar(call[2], "max") : Value();
    if (low && high) return {clip(call[0], low, high)};
    if (low) return {ir::apply(Formula::Max, call[0], low)};
    return {high ? ir::apply(Formula::Min, call[0], high) : call[0]};
  };
}

Value widen_any_floats(Value x) {
  return is_narrow_float(x.type()) ? cast(x, DataType::float32) : widen_floats(x);
}

Values is_nan_operator(const Call& call) { return {apply(Formula::IsNaN, widen_any_floats(call[0]))}; }

Expansion is_inf_operator(Attributes& attributes) {
  const bool negative = attributes.flag("detect_negative", true);
  const bool positive = attributes.flag("detect_positive", true);
  return [=](const Call& call) -> Values {
    const Value x = widen_any_floats(call[0]);
    if (negative && positive) return {is_equal(apply(Formula::Abs, x), infinity)};
    if (negative || positive) return {is_equal(x, positive ? infinity : -infinity)};
    return {filled(call.module, DataType::boolean, 0, x.shape())};
  };
}

Values bitwise_not_operator(const Call& call) {
  require_integers(call[0]);
  return {ir::apply(Formula::Xor, call[0], is_signed_integer(call[0].type()) ? -1 : infinity)};
}

Expansion bit_shift_operator(Attributes& attributes) {
  attributes.get<std::string>("direction");
  const bool left = attributes.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return [=](const Call& call) -> Values {
    return {ir::apply(left ? Formula::ShiftLeft : Formula::ShiftRight, call.inputs)};
  };
}

Rounding read_rounding(Attributes& attributes) {
  return {attributes.flag("saturate", true),
          static_cast<Rounding::Mode>(attributes.choice("round_mode", {"up", "down", "nearest"}))};
}

Expansion cast_operator(Attributes& attributes) {
  const DataType type = data_type_from_onnx(attributes.get<int64_t>("to"));
  return [type, rounding = read_rounding(attributes)](const Call& call) -> Values {
    return {convert(call[0], type, rounding)};
  };
}

Expansion cast_like_operator(Attributes& attributes) {
  return [rounding = read_rounding(attributes)](const Call& call) -> Values {
    return {convert(call[0], call[1].type(), rounding)};
  };
}

}  // namespace

void add_elementwise(Registry& ops) {
  for (const Row& row : rows) {
    ops.add(row.name, {.since = row.since, .inputs = math::info_of(row.formula).arity},
            [&row](const Call& call) { return expand_row(row, call); });
  }
  ops.add("Max", {.optional = Signature::many}, variadic(Formula::Max));
  ops.add("Min", {.optional = Signature::many}, variadic(Formula::Min));
  ops.add("Sum", {.optional = Signature::many}, variadic(Formula::Add));
  ops.add("Mean", {.optional = Signature::many}, mean_operator);
  ops.add("Erf", {.since = 9}, erf_operator);
  ops.add("Pow", {.inputs = 2}, pow_operator);
  ops.add("Mod", {.since = 10, .inputs = 2}, mod_operator);
  ops.add("Clip", {.optional = 2}, clip_operator);
  ops.add("IsNaN", {.since = 9}, is_nan_operator);
  ops.add("IsInf", {.since = 10}, is_inf_operator);
  ops.add("BitwiseNot", {.since = 18}, bitwise_not_operator);
  ops.add("BitShift", {.since = 11, .inputs = 2}, bit_shift_operator);
  ops.add("Cast", {}, cast_operator);
  ops.add("CastLike", {.since = 15, .inputs = 2}, cast_like_operator);
  ops.add("Identity", {.containers = true}, [](const Call& call) { return call.inputs; });
}

}  // namespace supple::ops
