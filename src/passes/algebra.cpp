#include <algorithm>
#include <cmath>
#include <limits>

#include "passes/passes.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;
using math::Formula;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The binary digits that a type holds exactly.
int digits_of(DataType type) {
  switch (type) {
    case DataType::boolean: return 1;
    case DataType::bfloat16: return 8;
    case DataType::float16: return 11;
    case DataType::float32: return 24;
    case DataType::float64: return 53;
    default: return 8 * size_of(type) - (is_signed_integer(type) ? 1 : 0);
  }
}

bool holds_all_of(DataType wide, DataType narrow) {
  if (is_float(narrow)) return is_float(wide) && size_of(wide) > size_of(narrow);
  return digits_of(wide) >= digits_of(narrow) && !(is_signed_integer(narrow) && is_unsigned_integer(wide));
}

Value simplify_cast(Value middle, DataType type) {
  if (formula_of(middle) != Formula::Cast) return {};
  const Value x = middle.input(0);
  if (is_narrow(x.type()) || is_narrow(middle.type()) || is_narrow(type)) return {};
  if (!holds_all_of(middle.type(), x.type())) return {};
  // An integer that does not fit wraps round, which a float does not.
  const bool may_wrap = is_float(middle.type()) && is_integer(x.type()) && is_integer(type);
  return may_wrap && !holds_all_of(type, x.type()) ? Value() : cast(x, type);
}

/// Whether `formula(x, number)` is `x` for every x. Adding +0 is not: it turns -0 into +0.
bool is_neutral(Formula formula, DataType type, double number) {
  switch (formula) {
    case Formula::Add: return number == 0 && (!is_float(type) || std::signbit(number));
    case Formula::Sub: return number == 0 && !std::signbit(number);
    case Formula::Mul:
    case Formula::Div:
    case Formula::Pow: return number == 1;
    case Formula::Max: return number == -infinity;
    case Formula::Min: return number == infinity;
    case Formula::And: return type == DataType::boolean && number == 1;
    case Formula::Or:
    case Formula::Xor: return number == 0;
    default: return false;
  }
}

bool is_power_of_two(double number) {
  int exponent = 0;
  return std::abs(std::frexp(number, &exponent)) == 0.5 && std::abs(exponent) < 100;
}

bool is_position(Value x) { return (x.as<Reshape>() != nullptr ? x.input(0) : x).as<Iota>() != nullptr; }

Value simplify_binary(Formula formula, Value a, Value b) {
  if (const auto number = scalar_value(b)) {
    if (is_neutral(formula, a.type(), *number)) return a;
    if (formula == Formula::Pow && *number == 2) return a * a;
    if (formula == Formula::Pow && *number == 3) return a * a * a;
    if (formula == Formula::Pow && is_float(a.type()) && *number == -1)
      return apply(Formula::Reciprocal, {a});
    if (formula == Formula::Div && is_float(a.type()) && is_power_of_two(*number)) return a * (1 / *number);
  }
  if (const auto number = scalar_value(a)) {
    const bool commutes = formula != Formula::Sub && formula != Formula::Div && formula != Formula::Pow;
    if (commutes && is_neutral(formula, a.type(), *number)) return b;
    if (formula == Formula::LessOrEqual && *number <= 0 && is_position(b)) {
      return scalar(a.module(), DataType::boolean, 1);
    }
  }
  return {};
}

/// The result broadcasts to the value.
Value simplify_formula(Value value, Formula formula) {
  const Value x = value.input(0);
  if (formula == Formula::Cast) return simplify_cast(x, value.type());
  if ((formula == Formula::Neg || formula == Formula::Not) && formula_of(x) == formula) return x.input(0);
  if (formula == Formula::Where) {
    const auto condition = scalar_value(x);
    return condition ? value.input(*condition != 0 ? 1 : 2) : Value();
  }
  return math::info_of(formula).arity == 2 ? simplify_binary(formula, x, value.input(1)) : Value();
}

}  // namespace

Value simplify_algebra(Value value, const Uses&) {
  if (const auto* op = value.as<Reduce>()) {
    const bool has_one_term = value.input(0).shape() == value.shape();
    return has_one_term && op->reducer < math::Reducer::arg_max ? value.input(0) : Value();
  }
  const auto formula = formula_of(value);
  const Value simpler = formula ? simplify_formula(value, *formula) : Value();
  return simpler ? expanded(simpler, value.shape()) : Value();
}

Value expand_half_power(Value value, const Uses&) {
  if (formula_of(value) != Formula::Pow || scalar_value(value.input(1)) != 0.5) return {};
  // The power and the root differ at -0 and at -inf.
  const Value x = value.input(0);
  const Value root = apply(Formula::Abs, {apply(Formula::Sqrt, {x})});
  return expanded(where(apply(Formula::Equal, x, -infinity), infinity, root), value.shape());
}

}  // namespace supple::passes
