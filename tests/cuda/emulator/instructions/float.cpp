// Floating-point arithmetic. 16-bit types are computed as doubles, which then round once.

#include <cmath>
#include <set>

#include "instructions/families.hpp"
#include "instructions/lanes.hpp"

namespace emulator {
namespace {

struct Modifiers {
  int rounding;
  bool flush;
  bool saturate;
  bool relu;
  bool keeps_nan;
  bool approximate;
};

/// -0 counts as less than +0, and a NaN gives way to a number.
template <class T>
T lesser(T a, T b) {
  return b < a || std::isnan(a) || (a == b && std::signbit(b)) ? b : a;
}

template <class T>
void arithmetic(Decoder& d, std::string_view name, const Modifiers& m, Value to,
                const std::vector<Value>& in) {
  if (in.size() == 3 && (name == "fma" || name == "mad")) {
    return map(d, [](T a, T b, T c) { return std::fma(a, b, c); }, {to, in[0], in[1], in[2]});
  }
  if (in.size() == 2) {
    const std::initializer_list<Value> values = {to, in[0], in[1]};
    if (name == "add")
      return map(
          d, [](T a, T b) { return a + b; }, values);
    if (name == "sub")
      return map(
          d, [](T a, T b) { return a - b; }, values);
    if (name == "mul")
      return map(
          d, [](T a, T b) { return a * b; }, values);
    if (name == "div" && m.approximate) {
      return map(
          d, [](T a, T b) { return std::abs(b) > T(0x1p126) ? a * std::copysign(T{0}, b) : a / b; }, values);
    }
    if (name == "div")
      return map(
          d, [](T a, T b) { return a / b; }, values);
    if (name == "min" && !m.keeps_nan)
      return map(
          d, [](T a, T b) { return lesser(a, b); }, values);
    if (name == "max" && !m.keeps_nan)
      return map(
          d, [](T a, T b) { return -lesser(-a, -b); }, values);
    if (name == "min")
      return map(
          d, [](T a, T b) { return std::isunordered(a, b) ? a + b : lesser(a, b); }, values);
    if (name == "max")
      return map(
          d, [](T a, T b) { return std::isunordered(a, b) ? a + b : -lesser(-a, -b); }, values);
  }
  if (in.size() == 1) {
    const std::initializer_list<Value> values = {to, in[0]};
    if (name == "neg")
      return map(
          d, [](T a) { return -a; }, values);
    if (name == "abs")
      return map(
          d, [](T a) { return std::abs(a); }, values);
    if (name == "rcp")
      return map(
          d, [](T a) { return 1 / a; }, values);
    if (name == "sqrt")
      return map(
          d, [](T a) { return std::sqrt(a); }, values);
    if (name == "rsqrt")
      return map(
          d, [](T a) { return T(1 / std::sqrt(double{a})); }, values);
    if (name == "ex2")
      return map(
          d, [](T a) { return std::exp2(a); }, values);
    if (name == "lg2")
      return map(
          d, [](T a) { return std::log2(a); }, values);
    if (name == "sin")
      return map(
          d, [](T a) { return std::sin(a); }, values);
    if (name == "cos")
      return map(
          d, [](T a) { return std::cos(a); }, values);
    // The hardware's tanh is good to 11 bits only, which a test must be able to notice.
    if (name == "tanh") {
      return map(
          d,
          [](T a) -> T {
            return std::bit_cast<float>(std::bit_cast<uint32_t>(std::tanh(float(a))) & ~0x7ffU);
          },
          values);
    }
  }
  unsupported();
}

/// One element of an operand, as a float if it is one, and otherwise as a double.
Value element(Decoder& d, const Operand& operand, Type type, int index, bool flush) {
  Value value = d.source(operand, type);
  if (type.pair) value = emit_half(d, value, index);
  type.pair = false;
  if (flush) {
    const Value flushed = d.temporary(type);
    emit_flush(d, flushed, value, type);
    value = flushed;
  }
  return type == f32 ? value : emit_widen(d, value, type);
}

void compute_element(Decoder& d, Statement& s, Type type, const Modifiers& m, int index, Value to) {
  std::vector<Value> in;
  for (size_t i = 1; i < s.operands.size(); ++i) in.push_back(element(d, s[i], type, index, m.flush));
  type.pair = false;
  const bool finishes = type.width == 16 || m.saturate;
  const Value result = finishes ? d.temporary(f64) : to;
  {
    const Rounding rounding(d, m.rounding);
    type == f32 ? arithmetic<float>(d, s.name, m, result, in) : arithmetic<double>(d, s.name, m, result, in);
  }
  if (finishes) {
    const Value wide = type == f32 ? emit_widen(d, result, f32) : result;
    emit_narrow(d, to, emit_clamps(d, wide, m.saturate, m.relu), type);
  }
  if (m.flush) emit_flush(d, to, to, type);
}

void compute(Decoder& d, Statement& s, Type type) {
  const Modifiers m{Rounding::take(s), s.take("ftz"), s.take("sat"),
                    s.take("relu"),    s.take("NaN"), s.take("approx")};
  s.take("full");
  if (!type.pair) return compute_element(d, s, type, m, 0, d.target(s[0]));
  const Value halves[] = {d.temporary(), d.temporary()};
  for (const int index : {0, 1}) compute_element(d, s, type, m, index, halves[index]);
  emit_pack(d, d.target(s[0]), halves[0], halves[1]);
}

/// Takes the relation, as the set of outcomes that satisfy it: less 1, equal 2, greater 4, unordered 8.
uint32_t take_relation(Statement& s) {
  const int index = s.take_any(
      {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (index < 0) unsupported();
  return index + 1;
}

Value compare_element(Decoder& d, Statement& s, Type type, int index, uint32_t relation, bool flush) {
  const std::initializer_list<Value> in = {element(d, s[1], type, index, flush),
                                           element(d, s[2], type, index, flush), d.constant(relation)};
  const auto in_type = [&]<class T>(T) {
    return computed(
        d,
        [](T a, T b, uint32_t set) {
          return (set & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8)) != 0;
        },
        in);
  };
  return type == f32 ? in_type(float{}) : in_type(double{});
}

void set_predicate(Decoder& d, Statement& s, Type type) {
  const uint32_t relation = take_relation(s);
  const bool flush = s.take("ftz");
  if (!type.pair) return emit_predicates(d, s, compare_element(d, s, type, 0, relation, flush));
  if (s[0].parts.size() != 2) unsupported();
  for (const int index : {0, 1}) {
    emit_extend(d, d.target(s[0].parts[index]), compare_element(d, s, type, index, relation, flush), b32);
  }
}

/// A comparison whose true is 1.0 in a float, and all ones in an integer.
void set_value(Decoder& d, Statement& s, Type result) {
  const Type type = s.take_type();
  if (!type.is_float()) unsupported();
  const uint32_t relation = take_relation(s);
  const bool flush = s.take("ftz");
  const Value truth = d.constant(!result.is_float()            ? ~0U
                                 : result == f32               ? 0x3f800000
                                 : result.kind == Type::bfloat ? 0x3f80
                                                               : 0x3c00);
  const auto answer = [&](int index) {
    return computed(d, [](uint32_t p, uint32_t value) { return p * value; },
                    {compare_element(d, s, type, index, relation, flush), truth});
  };
  type.pair ? emit_pack(d, d.target(s[0]), answer(0), answer(1))
            : emit_extend(d, d.target(s[0]), answer(0), b32);
}

void classify(Decoder& d, Statement& s, Type type) {
  const int test = s.take_any({"finite", "infinite", "number", "notanumber"});
  if (test < 0) unsupported();
  map(d,
      [](double x, int which) {
        return which == 0 ? std::isfinite(x) : which == 1 ? std::isinf(x) : std::isnan(x) == (which == 3);
      },
      {d.target(s[0]), emit_widen(d, d.source(s[1], type), type), d.constant(test)});
}

void copy_sign(Decoder& d, Statement& s, Type type) {
  with_bits(type, [&]<class U>(U) {
    map(d, [](U sign, U magnitude) { return (magnitude & ~U{0} >> 1) | (sign & ~(~U{0} >> 1)); },
        {d.target(s[0]), d.source(s[1], type), d.source(s[2], type)});
  });
}

}  // namespace

bool decode_float(Decoder& d, Statement& s) {
  static const std::set<std::string_view> operations{"add",   "sub", "mul", "fma", "mad", "div",
                                                     "min",   "max", "neg", "abs", "rcp", "sqrt",
                                                     "rsqrt", "ex2", "lg2", "sin", "cos", "tanh"};
  if (s.name == "set") {
    set_value(d, s, s.take_type());
  } else if (s.name == "testp") {
    classify(d, s, s.take_type());
  } else if (s.name == "copysign") {
    copy_sign(d, s, s.take_type());
  } else if (s.name == "setp" && s.has_float_type()) {
    set_predicate(d, s, s.take_type());
  } else if (s.has_float_type() && operations.contains(s.name)) {
    compute(d, s, s.take_type());
  } else {
    return false;
  }
  return true;
}

}  // namespace emulator
