// cvt, and the conversions that other instructions are built from. Floats pass through double, which
// holds each of them exactly.

#include <cfenv>
#include <cmath>
#include <limits>

#include "instructions/families.hpp"
#include "instructions/halves.hpp"
#include "instructions/lanes.hpp"

namespace emulator {
namespace {

void set_rounding(const Instruction& i, Warp&) { std::fesetround(static_cast<int>(i.immediate)); }

Value extended(Decoder& d, Value from, Type type) {
  if (type.width == 64) return from;
  const Value wide = d.temporary(b64);
  emit_extend(d, wide, from, type);
  return wide;
}

uint64_t highest(Type type) { return ~uint64_t{0} >> (64 - type.width + int{type.is_signed()}); }
uint64_t lowest(Type type) { return type.is_signed() ? ~highest(type) : 0; }

void between_integers(Decoder& d, Statement& s, Type to, Type from) {
  Value value = d.source(s[1], from);
  if (s.take("sat")) {
    value = computed(d,
                     [](uint64_t x, uint32_t is_signed, int64_t low, uint64_t high) -> uint64_t {
                       return is_signed && int64_t(x) < 0 ? std::max(int64_t(x), low) : std::min(x, high);
                     },
                     {extended(d, value, from), d.constant(from.is_signed()), d.constant(lowest(to)),
                      d.constant(highest(to))});
  } else if (to.width == 64) {
    return emit_extend(d, d.target(s[0]), value, from);
  } else if (from.width < to.width) {
    value = extended(d, value, from);
  }
  emit_extend(d, d.target(s[0]), value, to);
}

void integer_to_float(Decoder& d, Statement& s, Type to, Type from) {
  const Value value = extended(d, d.source(s[1], from), from);
  const Value result = to.width == 16 ? d.temporary(f64) : d.target(s[0]);
  const Rounding rounding(d, Rounding::take(s));
  const auto convert = [&]<class T>(T) {
    to == f32 ? map(d, [](T x) { return static_cast<float>(x); }, {result, value})
              : map(d, [](T x) { return static_cast<double>(x); }, {result, value});
  };
  from.is_signed() || from.width < 64 ? convert(int64_t{}) : convert(uint64_t{});
  if (to.width == 16) emit_narrow(d, d.target(s[0]), result, to);
}

/// Takes a modifier such as `rzi`, and rounds a double to a whole number by it.
Value make_whole(Decoder& d, Statement& s, Value x) {
  switch (s.take_any({"rni", "rzi", "rmi", "rpi"})) {
    case 0: return computed(d, [](double a) { return std::nearbyint(a); }, {x});
    case 1: return computed(d, [](double a) { return std::trunc(a); }, {x});
    case 2: return computed(d, [](double a) { return std::floor(a); }, {x});
    case 3: return computed(d, [](double a) { return std::ceil(a); }, {x});
    default: return x;
  }
}

Value float_source(Decoder& d, const Operand& operand, Type type, bool flush) {
  const Value value = d.source(operand, type);
  if (!flush || type != f32) return emit_widen(d, value, type);
  const Value flushed = d.temporary();
  emit_flush(d, flushed, value, type);
  return emit_widen(d, flushed, type);
}

void float_to_integer(Decoder& d, Statement& s, Type to, Type from) {
  s.take("sat");  // These always saturate.
  const Value whole = make_whole(d, s, float_source(d, s[1], from, s.take("ftz")));
  const uint64_t for_nan = from == f64 || to.width == 64 ? uint64_t{1} << (to.width - 1) : 0;
  const Value clamped =
      computed(d,
               [](double x, int64_t low, uint64_t high, uint64_t nan) -> uint64_t {
                 if (std::isnan(x)) return nan;
                 if (x >= static_cast<double>(high)) return high;
                 if (x <= static_cast<double>(low)) return low;
                 return x < 0 ? static_cast<uint64_t>(static_cast<int64_t>(x)) : static_cast<uint64_t>(x);
               },
               {whole, d.constant(lowest(to)), d.constant(highest(to)), d.constant(for_nan)});
  emit_extend(d, d.target(s[0]), clamped, to);
}

void between_floats(Decoder& d, Statement& s, Type to, Type from) {
  const bool flush = s.take("ftz");
  const bool saturate = s.take("sat");
  const bool relu = s.take("relu");
  const int mode = Rounding::take(s);
  const auto convert = [&](const Operand& operand, Value result) {
    const Value x = emit_clamps(d, make_whole(d, s, float_source(d, operand, from, flush)), saturate, relu);
    const Rounding rounding(d, mode);
    emit_narrow(d, result, x, {to.kind, to.width});
    if (flush && to == f32) emit_flush(d, result, result, to);
    return result;
  };
  if (to.pair) {
    emit_pack(d, d.target(s[0]), convert(s[2], d.temporary()), convert(s[1], d.temporary()));
  } else {
    convert(s[1], d.target(s[0]));
  }
}

}  // namespace

Rounding::Rounding(Decoder& d, int mode) : decoder_(d), mode_(mode) {
  if (mode_ != FE_TONEAREST) decoder_.emit(set_rounding).immediate = mode_;
}

Rounding::~Rounding() {
  if (mode_ != FE_TONEAREST) decoder_.emit(set_rounding).immediate = FE_TONEAREST;
}

int Rounding::take(Statement& s) {
  constexpr int modes[] = {FE_TONEAREST, FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  return modes[s.take_any({"rn", "rz", "rm", "rp"}) + 1];
}

void emit_extend(Decoder& d, Value to, Value from, Type type) {
  const auto extend = [&]<class T>(T) {
    to.wide ? map(d, [](T x) { return static_cast<uint64_t>(x); },
                  {to, from})  // NOLINT(bugprone-signed-char-misuse)
            : map(d, [](T x) { return static_cast<uint32_t>(x); },
                  {to, from});  // NOLINT(bugprone-signed-char-misuse)
  };
  if (type.width > 8) return with_integer(type, extend);
  type.is_signed() ? extend(int8_t{}) : extend(uint8_t{});
}

Value emit_widen(Decoder& d, Value from, Type type) {
  if (type == f64) return from;
  if (type == f32) return computed(d, [](float x) { return double{x}; }, {from});
  if (type.kind == Type::bfloat) return computed(d, [](uint32_t x) { return double{from_bf16(x)}; }, {from});
  return computed(d, [](uint32_t x) { return double{from_f16(x)}; }, {from});
}

void emit_narrow(Decoder& d, Value to, Value from, Type type) {
  if (type == f64) return emit_extend(d, to, from, b64);
  if (type == f32) return map(d, [](double x) { return static_cast<float>(x); }, {to, from});
  if (type.kind == Type::bfloat) return map(d, [](double x) { return to_bf16(x); }, {to, from});
  map(d, [](double x) { return to_f16(x); }, {to, from});
}

void emit_flush(Decoder& d, Value to, Value from, Type type) {
  const uint64_t exponent = type == f64                 ? uint64_t{0x7ff} << 52
                            : type == f32               ? 0x7f800000
                            : type.kind == Type::bfloat ? 0x7f80
                                                        : 0x7c00;
  with_bits(type, [&]<class U>(U) {
    map(d, [](U x, U exponent_bits, U sign_bit) { return x & exponent_bits ? x : x & sign_bit; },
        {to, from, d.constant(exponent), d.constant(uint64_t{1} << (type.width - 1))});
  });
}

Value emit_clamps(Decoder& d, Value x, bool saturate, bool relu) {
  if (saturate) return computed(d, [](double a) { return a > 0 ? std::min(a, 1.0) : 0; }, {x});
  return relu ? computed(d, [](double a) { return a < 0 ? 0 : a; }, {x}) : x;
}

void emit_pack(Decoder& d, Value to, Value low, Value high) {
  map(d, [](uint32_t a, uint32_t b) { return (a & 0xffff) | b << 16; }, {to, low, high});
}

Value emit_half(Decoder& d, Value pair, int index) {
  return index == 0 ? pair : computed(d, [](uint32_t x) { return x >> 16; }, {pair});
}

bool decode_conversion(Decoder& d, Statement& s) {
  if (s.name != "cvt") return false;
  const Type to = s.take_type();
  const Type from = s.take_type();
  if (from.is_float()) {
    to.is_float() ? between_floats(d, s, to, from) : float_to_integer(d, s, to, from);
  } else {
    to.is_float() ? integer_to_float(d, s, to, from) : between_integers(d, s, to, from);
  }
  return true;
}

}  // namespace emulator
