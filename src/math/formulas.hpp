#pragma once

#include <cstdint>

#include <supple/data_type.hpp>

namespace supple::math {

/// The types that a formula computes in. Narrower types are widened around it with `Cast`.
enum Domain : std::uint8_t {
  floats = 1,    ///< float32 and float64
  integers = 2,  ///< int32, int64 and uint64
  booleans = 4,
  numbers = floats | integers,
  anything = numbers | booleans,
};

// Name, arity, domain, and whether the result is a boolean. All operands have one type, except for the
// boolean condition of Where. Each row has a struct of its name in formulas-inl.hpp.
#define SUPPLE_FORMULAS(X)                                                                     \
  X(Abs, 1, numbers, false)                                                                    \
  X(Neg, 1, numbers, false)                                                                    \
  X(Sign, 1, numbers, false)                                                                   \
  X(Relu, 1, numbers, false)                                                                   \
  X(Ceil, 1, floats, false)                                                                    \
  X(Floor, 1, floats, false)                                                                   \
  X(Round, 1, floats, false)                                                                   \
  X(Reciprocal, 1, floats, false)                                                              \
  X(Sqrt, 1, floats, false)                                                                    \
  X(Exp, 1, floats, false)                                                                     \
  X(Log, 1, floats, false)                                                                     \
  X(Erf, 1, floats, false)                                                                     \
  X(Sin, 1, floats, false)                                                                     \
  X(Cos, 1, floats, false)                                                                     \
  X(Tan, 1, floats, false)                                                                     \
  X(Asin, 1, floats, false)                                                                    \
  X(Acos, 1, floats, false)                                                                    \
  X(Atan, 1, floats, false)                                                                    \
  X(Sinh, 1, floats, false)                                                                    \
  X(Cosh, 1, floats, false)                                                                    \
  X(Asinh, 1, floats, false)                                                                   \
  X(Acosh, 1, floats, false)                                                                   \
  X(Atanh, 1, floats, false)                                                                   \
  X(Tanh, 1, floats, false)                                                                    \
  X(Sigmoid, 1, floats, false)                                                                 \
  X(Softplus, 1, floats, false)                                                                \
  X(Gelu, 1, floats, false)                                                                    \
  X(GeluTanh, 1, floats, false)                                                                \
  X(Silu, 1, floats, false)                                                                    \
  X(IsNaN, 1, floats, true)                                                                    \
  X(Not, 1, booleans, false)                                                                   \
  X(Add, 2, numbers, false)                                                                    \
  X(Sub, 2, numbers, false)                                                                    \
  X(Mul, 2, numbers, false)                                                                    \
  X(Div, 2, numbers, false)       /* Integers round towards zero; by zero is an error. */      \
  X(Mod, 2, numbers, false)       /* Has the divisor's sign. */                                \
  X(Remainder, 2, numbers, false) /* Has the dividend's sign, as C's fmod. */                  \
  X(Pow, 2, numbers, false)                                                                    \
  X(Max, 2, numbers, false) /* NaN wins, here and in Min, Relu and Clip. */                    \
  X(Min, 2, numbers, false)                                                                    \
  X(LeakyRelu, 2, numbers, false) /* (x, slope) */                                             \
  X(Elu, 2, floats, false)        /* (x, alpha) */                                             \
  X(Equal, 2, anything, true)                                                                  \
  X(Less, 2, numbers, true)                                                                    \
  X(LessOrEqual, 2, numbers, true)                                                             \
  X(And, 2, integers | booleans, false) /* Bitwise on integers, as are Or and Xor. */          \
  X(Or, 2, integers | booleans, false)                                                         \
  X(Xor, 2, integers | booleans, false)                                                        \
  X(ShiftLeft, 2, integers, false) /* A count outside the type's width shifts all bits out. */ \
  X(ShiftRight, 2, integers, false)                                                            \
  X(Clip, 3, numbers, false) /* min(max(x, low), high) */                                      \
  X(Where, 3, anything, false)

/// `Constant` has no operand. `Cast` converts between any two element types. `Watch` comes first in an
/// epilogue and gives its input 0 as it is, so that the float status hears of the kernel's own sums.
enum class Formula : std::uint8_t {
  Constant,
  Cast,
  Watch,
#define SUPPLE_ENUMERATOR(Name, ...) Name,
  SUPPLE_FORMULAS(SUPPLE_ENUMERATOR)
#undef SUPPLE_ENUMERATOR
};

struct FormulaInfo {
  const char* name;
  int arity;
  int domain;
  bool gives_boolean;
};

inline constexpr FormulaInfo formulas[] = {{"Constant", 0, anything, false},
                                           {"Cast", 1, anything, false},
                                           {"Watch", 1, floats, false},
#define SUPPLE_ROW(Name, ...) {#Name, __VA_ARGS__},
                                           SUPPLE_FORMULAS(SUPPLE_ROW)
#undef SUPPLE_ROW
};

constexpr const FormulaInfo& info_of(Formula formula) { return formulas[static_cast<int>(formula)]; }

/// When a formula can make an infinity or a NaN of its own. The float status looks only where it can.
enum class Faults : std::uint8_t { never, at_infinities, anywhere };

constexpr Faults faults_of(Formula formula) {
  using enum Formula;
  constexpr Formula tame[] = {Constant, Abs,     Neg, Sign, Relu, Ceil, Floor, Round,
                              Tanh,     Sigmoid, Erf, Max,  Min,  Clip, Where};
  constexpr Formula bounded[] = {Gelu, GeluTanh, Silu, Softplus, Sin, Cos};
  for (const Formula other : tame) {
    if (other == formula) return Faults::never;
  }
  for (const Formula other : bounded) {
    if (other == formula) return Faults::at_infinities;
  }
  return Faults::anywhere;
}

/// The type in which elements of `type` are computed.
constexpr DataType compute_type(DataType type) {
  if (is_float(type)) return type == DataType::float64 ? type : DataType::float32;
  if (type == DataType::uint32) return DataType::uint64;
  return is_integer(type) && size_of(type) < 4 ? DataType::int32 : type;
}

}  // namespace supple::math
