#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>

#include <supple/error.hpp>

#include "cpu/samples.hpp"
#include "cpu/tape.hpp"
#include "cpu/targets.hpp"
#include "math/elements.hpp"

namespace supple::testing {
namespace {

using math::Formula;
using enum math::Formula;
using Bytes = std::vector<std::uint8_t>;

template <class T>
using Limits = std::numeric_limits<T>;

/// One formula on rows of operands, of the given types.
template <class Result, class First, class... Others>
std::vector<Result> evaluate_as(Formula formula, DataType result, const std::vector<DataType>& types,
                                const std::vector<First>& first, const std::vector<Others>&... others) {
  math::Instruction instruction{formula, result};
  for (std::size_t i = 0; i < types.size(); ++i) instruction.operands[i] = i;
  const cpu::BlockInput inputs[] = {{first.data(), 0, 1}, {others.data(), 0, 1}...};
  std::vector<Result> output(first.size());
  cpu::CompiledTape({array(types), {&instruction, 1}}).run(inputs, 1, std::ssize(output), output.data(), 0);
  return output;
}

template <class T, class... Others>
std::vector<T> evaluate(Formula formula, const std::vector<T>& x, const Others&... others) {
  return evaluate_as<T>(formula, data_type_of<T>, std::vector(1 + sizeof...(others), data_type_of<T>), x,
                        others...);
}

template <class T>
std::vector<T> special_values() {
  std::vector<T> values;
  for (const T size :
       std::initializer_list<T>{0, Limits<T>::denorm_min(), Limits<T>::min(), 1e-20, 0.5, 1, 1.5, 2, 2.5, 3,
                                88.7, 89.4, 104, 8388607.5, 1e20, Limits<T>::max(), INFINITY, NAN}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

template <class T>
std::vector<T> arguments() {
  Random random;
  std::vector<T> values = special_values<T>();
  for (const double reach : {1.0, 7.0, 110.0, 3e5}) {
    std::ranges::copy(random.values<T>(3000, -reach, reach), std::back_inserter(values));
  }
  for (int i = 0; i < 6000; ++i)
    values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(random.bits())));
  for (int turns = 1; turns < 2000; ++turns) values.push_back(static_cast<T>(turns * M_PI_2));
  return values;
}

/// The error in units of the last place. NaN, infinities and the signs of zeros must match.
template <class T>
double error_in_ulp(T actual, long double exact) {
  const auto nearest = static_cast<T>(exact);
  if (std::isnan(nearest)) return std::isnan(actual) ? 0 : INFINITY;
  if (std::isnan(actual) || std::signbit(actual) != std::signbit(nearest)) return INFINITY;
  if (actual == nearest) return 0;
  const long double unit =
      std::ldexp(1.0L, std::ilogb(std::max(std::abs(nearest), Limits<T>::min()))) * Limits<T>::epsilon();
  return std::isinf(nearest) ? INFINITY : static_cast<double>(std::abs(actual - exact) / unit);
}

struct Function {
  Formula formula;
  long double (*exact)(long double);
  double ulp;
  /// For those with a tail like `exp(-x^power)`, which magnifies the rounding of `x` by as much.
  int tail_power = 0;
  /// Results below this may be flushed to zero.
  double negligible = 0;
};

const Function functions[] = {
    {Abs, fabsl, 0},
    {Neg, [](long double x) { return -x; }, 0},
    {Sign, [](long double x) { return x > 0   ? 1
                                      : x < 0 ? -1
                                              : x; }, 0},
    {Relu, [](long double x) { return x < 0 ? 0 : x; }, 0},
    {Ceil, ceill, 0},
    {Floor, floorl, 0},
    {Round, rintl, 0},
    {Reciprocal, [](long double x) { return 1 / x; }, 1},
    {Sqrt, sqrtl, 1},
    {Exp, expl, 3},
    {Log, logl, 2},
    {Erf, erfl, 3},
    {Sin, sinl, 2},
    {Cos, cosl, 2},
    {Tan, tanl, 4},
    {Asin, asinl, 4},
    {Acos, acosl, 4},
    {Atan, atanl, 2},
    {Sinh, sinhl, 5},
    {Cosh, coshl, 5},
    {Tanh, tanhl, 3},
    {Asinh, asinhl, 4},
    {Acosh, acoshl, 4},
    {Atanh, atanhl, 4},
    {Sigmoid, [](long double x) { return 1 / (1 + expl(-x)); }, 4, 0, 1e-37},
    {Silu, [](long double x) { return x / (1 + expl(-x)); }, 4, 0, 1e-36},
    {Softplus, [](long double x) { return x > 100 ? x : log1pl(expl(x)); }, 5},
    {Gelu, [](long double x) { return x * erfcl(-x / sqrtl(2)) / 2; }, 7, 2, 6e-9},
    {GeluTanh, [](long double x) { return x / (1 + expl(-sqrtl(8 / M_PIl) * (x + 0.044715L * x * x * x))); },
     4, 3, 1e-36},
};

template <class T>
void expect_accurate(const Function& function) {
  const std::vector<T> x = arguments<T>();
  std::vector<long double> exact(x.size());
  std::ranges::transform(x, exact.begin(), function.exact);
  for_each_target([&] {
    const std::vector<T> y = evaluate(function.formula, x);
    double worst = 0;
    T worst_at = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (y[i] == 0 && std::abs(exact[i]) < function.negligible) continue;
      const bool in_tail = function.tail_power > 0 && x[i] < 0 && x[i] > -50;
      const double error =
          error_in_ulp(y[i], exact[i]) / (in_tail ? 1 + std::pow(-x[i], function.tail_power) : 1);
      if (error > worst) worst = error, worst_at = x[i];
    }
    EXPECT_LE(worst, function.ulp) << info_of(function.formula).name << " of " << worst_at;
  });
}

TEST(Formulas, Float32FunctionsAreAccurateEverywhere) {
  std::ranges::for_each(functions, expect_accurate<float>);
}
TEST(Formulas, Float64FunctionsAreAccurateEverywhere) {
  std::ranges::for_each(functions, expect_accurate<double>);
}

/// Checks a formula of two operands on every pair of `values`.
template <class T, class Exact>
void expect_on_pairs(Formula formula, const std::vector<T>& values, Exact exact, bool skip_zero = false) {
  std::vector<T> x;
  std::vector<T> y;
  for (const T first : values) {
    for (const T second : values) {
      if (!skip_zero || second != 0) x.push_back(first), y.push_back(second);
    }
  }
  constexpr bool compares = std::is_same_v<decltype(exact(T(), T())), bool>;
  using Result = std::conditional_t<compares, std::uint8_t, T>;
  constexpr DataType type = data_type_of<T>;
  for_each_target([&] {
    const auto z = evaluate_as<Result>(formula, compares ? DataType::boolean : type, {type, type}, x, y);
    for (std::size_t i = 0; i < z.size(); ++i) {
      bool right = false;
      if constexpr (std::is_floating_point_v<Result>) {
        right = error_in_ulp(z[i], exact(x[i], y[i])) <= 2;
      } else {
        right = z[i] == static_cast<Result>(exact(x[i], y[i]));
      }
      ASSERT_TRUE(right) << info_of(formula).name << "(" << x[i] << ", " << y[i] << ") gave " << +z[i];
    }
  });
}

template <class T>
void expect_comparisons(const std::vector<T>& values) {
  expect_on_pairs(Equal, values, std::equal_to());
  expect_on_pairs(Less, values, std::less());
  expect_on_pairs(LessOrEqual, values, std::less_equal());
  expect_on_pairs(Max, values, [](T x, T y) { return std::isnan(y) || x < y ? y : x; });
  expect_on_pairs(Min, values, [](T x, T y) { return std::isnan(y) || y < x ? y : x; });
}

template <class T>
void expect_float_arithmetic() {
  const std::vector<T> values = special_values<T>();
  expect_comparisons(values);
  expect_on_pairs(Add, values, std::plus());
  expect_on_pairs(Sub, values, std::minus());
  expect_on_pairs(Mul, values, std::multiplies());
  expect_on_pairs(Div, values, std::divides());
  expect_on_pairs(Pow, values, [](T x, T y) { return std::pow(x, y); });
  expect_on_pairs(Remainder, values, [](T x, T y) { return std::fmod(x, y); });
  expect_on_pairs(Mod, values, [](T x, T y) {
    const T rest = std::fmod(x, y);
    return rest == 0 ? std::copysign(T(0), y) : (rest < 0) != (y < 0) ? rest + y : rest;
  });
  expect_on_pairs(LeakyRelu, values, [](T x, T slope) { return x < 0 ? x * slope : x; });
  expect_on_pairs(Elu, values, [](T x, T alpha) { return x < 0 ? alpha * std::expm1(x) : x; });
}

TEST(Formulas, FloatArithmeticHandlesSpecialValues) {
  expect_float_arithmetic<float>();
  expect_float_arithmetic<double>();
}

template <class T>
void expect_integer_arithmetic() {
  using Wide = __int128;
  constexpr int bits = 8 * sizeof(T);
  const std::vector<T> values{0,
                              1,
                              2,
                              3,
                              7,
                              31,
                              32,
                              63,
                              64,
                              T(-1),
                              T(-2),
                              T(-7),
                              Limits<T>::max(),
                              Limits<T>::max() - 1,
                              Limits<T>::min()};
  expect_comparisons(values);
  expect_on_pairs(Add, values, [](Wide x, Wide y) { return x + y; });
  expect_on_pairs(Sub, values, [](Wide x, Wide y) { return x - y; });
  expect_on_pairs(Mul, values, [](__uint128_t x, __uint128_t y) { return x * y; });
  expect_on_pairs(
      Div, values, [](Wide x, Wide y) { return x / y; }, true);
  expect_on_pairs(
      Remainder, values, [](Wide x, Wide y) { return x % y; }, true);
  expect_on_pairs(
      Mod, values, [](Wide x, Wide y) { return (x % y + y) % y; }, true);
  expect_on_pairs(And, values, std::bit_and());
  expect_on_pairs(Or, values, std::bit_or());
  expect_on_pairs(Xor, values, std::bit_xor());
  expect_on_pairs(ShiftLeft, values, [](Wide x, Wide y) { return x << (y < 0 || y > bits ? bits : y); });
  expect_on_pairs(ShiftRight, values, [](Wide x, Wide y) { return x >> (y < 0 || y > bits ? bits : y); });
  for (const Formula formula : {Div, Mod, Remainder}) {
    EXPECT_THROW(evaluate(formula, values, values), RunError);
  }
}

TEST(Formulas, IntegerArithmeticWrapsAndNeverTraps) {
  expect_integer_arithmetic<std::int32_t>();
  expect_integer_arithmetic<std::int64_t>();
  expect_integer_arithmetic<std::uint64_t>();
  EXPECT_EQ(evaluate(Abs, Sizes{-3, 4, INT64_MIN}), (Sizes{3, 4, INT64_MIN}));
  EXPECT_EQ(evaluate(Neg, Sizes{-3, 4, INT64_MIN}), (Sizes{3, -4, INT64_MIN}));
  EXPECT_EQ(evaluate(Sign, Sizes{-3, 4, 0}), (Sizes{-1, 1, 0}));
}

TEST(Formulas, IntegerPowersKeepEveryBit) {
  EXPECT_EQ(evaluate(Pow, Sizes{3, -3, 0, 2, 2, 1, -1, -1}, Sizes{39, 3, 0, 64, -1, -5, -5, INT64_MAX - 1}),
            (Sizes{4052555153018976267, -27, 1, 0, 0, 1, -1, 1}));
}

TEST(Formulas, ClipLetsTheUpperBoundAndNaNWin) {
  using Row = std::vector<float>;
  for_each_target([] {
    const Row y =
        evaluate(Clip, Row{-5, 0.5, 5, 0, NAN, 0, 0}, Row{0, 0, 0, 2, 0, NAN, 0}, Row{1, 1, 1, 1, 1, 1, NAN});
    EXPECT_EQ(Row(y.begin(), y.begin() + 4), (Row{0, 0.5, 1, 1}));
    EXPECT_EQ(evaluate_as<std::uint8_t>(IsNaN, DataType::boolean, {DataType::float32}, y),
              (Bytes{0, 0, 0, 0, 1, 1, 1}));
  });
}

TEST(Formulas, AnyByteButZeroIsTrue) {
  constexpr DataType boolean = DataType::boolean;
  Random random;
  const Bytes choices{0, 0, 1, 2, 128, 255};
  Bytes x;
  Bytes y;
  for (const std::uint8_t first : choices) {
    for (const std::uint8_t second : choices) x.push_back(first), y.push_back(second);
  }
  const auto numbers = random.values<float>(std::ssize(x), 1, 2);
  for_each_target([&] {
    const auto apply = [&](Formula formula) {
      return evaluate_as<std::uint8_t>(formula, boolean, {boolean, boolean}, x, y);
    };
    const auto chosen =
        evaluate_as<float>(Where, DataType::float32, {boolean, DataType::float32, DataType::float32}, x,
                           numbers, evaluate(Neg, numbers));
    for (std::size_t i = 0; i < x.size(); ++i) {
      EXPECT_EQ(apply(Not)[i], !x[i]);
      EXPECT_EQ(apply(Cast)[i], !!x[i]);
      EXPECT_EQ(apply(And)[i], x[i] && y[i]);
      EXPECT_EQ(apply(Or)[i], x[i] || y[i]);
      EXPECT_EQ(apply(Xor)[i], !x[i] != !y[i]);
      EXPECT_EQ(apply(Equal)[i], !x[i] == !y[i]);
      EXPECT_EQ(chosen[i], x[i] ? numbers[i] : -numbers[i]);
    }
  });
}

TEST(Formulas, RefusesATypeOutsideTheDomain) {
  EXPECT_THROW(evaluate(Exp, Sizes{1}), UnsupportedError);
  EXPECT_THROW(evaluate(Abs, Bytes{1}), UnsupportedError);
}

template <class To, class From>
std::vector<To> cast(const std::vector<From>& x, DataType from = data_type_of<From>,
                     DataType to = data_type_of<To>) {
  return evaluate_as<To>(Cast, to, {from}, x);
}

TEST(Cast, KeepsSmallNumbersBetweenAnyTwoTypes) {
  std::vector<double> numbers;
  for (int i = 0; i < 101; ++i) numbers.push_back(i);
  for_each_target([&] {
    for (const TypeInfo& from : data_types) {
      for (const TypeInfo& to : data_types) {
        if (std::max(from.kind, to.kind) > TypeKind::floating) continue;  // Those cannot hold these numbers.
        // Vectors of float64 have room for any type.
        const auto result = cast<double>(
            cast<double>(cast<double>(numbers, DataType::float64, from.type), from.type, to.type), to.type);
        const bool logical = from.kind == TypeKind::boolean || to.kind == TypeKind::boolean;
        for (std::size_t i = 0; i < numbers.size(); ++i) {
          ASSERT_EQ(result[i], logical ? numbers[i] != 0 : numbers[i]) << from.name << " to " << to.name;
        }
      }
    }
  });
}

TEST(Cast, TruncatesSaturatesAndWraps) {
  for_each_target([] {
    std::vector<float> x{-1.9F, 1.9F, NAN, INFINITY, -INFINITY, 0x1p31F, -0.0F};
    std::vector<std::int32_t> narrow{-1, 1, 0, INT32_MAX, INT32_MIN, INT32_MAX, 0};
    Sizes wide{-1, 1, 0, INT64_MAX, INT64_MIN, int64_t{1} << 31, 0};
    Bytes truth{1, 1, 1, 1, 1, 1, 0};
    for (const int size : {7, 16, 64}) {
      x.resize(size), narrow.resize(size), wide.resize(size), truth.resize(size);
      EXPECT_EQ(cast<std::int32_t>(x), narrow);
      EXPECT_EQ(cast<int64_t>(x), wide);
      EXPECT_EQ(cast<std::uint8_t>(x, DataType::float32, DataType::boolean), truth);
    }
    EXPECT_EQ(cast<std::int8_t>(Sizes{200, -129, (int64_t{1} << 40) + 5}),
              (std::vector<std::int8_t>{-56, 127, 5}));
    EXPECT_EQ(cast<std::uint32_t>(std::vector<std::int8_t>{-1})[0], UINT32_MAX);
    EXPECT_EQ(cast<std::uint8_t>(Sizes{int64_t{1} << 40}, DataType::int64, DataType::boolean)[0], 1);
    EXPECT_EQ(cast<Float16>(std::vector{1 + 0x1p-11 + 0x1p-40})[0].bits, 0x3C01);
  });
}

template <class Half>
void expect_every_half_converts() {
  std::vector<Half> all;
  std::vector<float> wide;
  for (std::uint32_t bits = 0; bits < 0x10000; ++bits) {
    all.push_back({static_cast<std::uint16_t>(bits)});
    const auto exact = std::bit_cast<std::uint32_t>(widen(all.back()));
    const std::uint32_t tie = std::is_same_v<Half, Float16> ? 0x1000 : 0x8000;
    for (const std::uint32_t near : {exact, exact + tie, exact + tie + 1})
      wide.push_back(std::bit_cast<float>(near));
  }
  for_each_target([&] {
    const std::vector<float> widened = cast<float>(all);
    const std::vector<Half> narrowed = cast<Half>(wide);
    for (std::size_t i = 0; i < wide.size(); ++i) {
      ASSERT_EQ(error_in_ulp(widened[i / 3], wide[i - i % 3]), 0);
      ASSERT_EQ(error_in_ulp(widen(narrowed[i]), widen(math::convert<Half>(wide[i]))), 0);
    }
  });
}

TEST(Cast, ConvertsEverySixteenBitFloat) {
  expect_every_half_converts<Float16>();
  expect_every_half_converts<BFloat16>();
}

}  // namespace
}  // namespace supple::testing
