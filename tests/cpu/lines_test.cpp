#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "cpu/samples.hpp"
#include "cpu/targets.hpp"
#include "math/kernels.hpp"

namespace supple::testing {
namespace {

using math::Lines;
using math::Reducer;
using enum math::Reducer;

const Lines shapes[] = {{1, 1, 1},    {3, 0, 1},     {2, 0, 5},    {5, 3, 1}, {4, 16, 1},
                        {3, 83, 1},   {2, 40001, 1}, {2, 1, 3},    {3, 7, 2}, {2, 70, 17},
                        {1, 9000, 3}, {2, 9, 1030},  {1, 300, 100}};

/// Values whose sums and products are exact in any order, with many ties; some lines of floats have a NaN.
template <class T>
std::vector<T> line_values(Random& random, Reducer reducer, const Lines& lines) {
  std::vector<T> values(lines.outer * lines.extent * lines.inner);
  for (T& value : values) {
    const int64_t factor = random.one_in(lines.extent / 8 + 1) ? 2 : random.one_in(2) ? 1 : -1;
    value = static_cast<T>(reducer == Reducer::product ? factor : random.between(-20, 20));
    if (std::is_floating_point_v<T> && random.one_in(4 * lines.extent))
      value = std::numeric_limits<T>::quiet_NaN();
  }
  return values;
}

template <class T>
bool same(T a, T b) {
  return a == b || (std::isnan(a) && std::isnan(b));
}

template <class T>
T identity(Reducer reducer) {
  using Limits = std::numeric_limits<T>;
  if (reducer == sum || reducer == Reducer::product) return reducer == sum ? 0 : 1;
  if (reducer == max || reducer == arg_max || reducer == arg_max_last)
    return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  return Limits::has_infinity ? Limits::infinity() : Limits::max();
}

template <class T>
T combine(Reducer reducer, T total, T x) {
  if (reducer == sum || reducer == Reducer::product) return reducer == sum ? total + x : total * x;
  const bool greatest = reducer == max || reducer == arg_max || reducer == arg_max_last;
  return std::isnan(x) || (greatest ? x > total : x < total) ? x : total;
}

template <class T>
void expect_reduces(Rig& rig, Random& random, Reducer reducer, const Lines& lines) {
  const auto [outer, extent, inner] = lines;
  const Fenced input(line_values<T>(random, reducer, lines));
  const Fenced<T> values(outer * inner);
  const Fenced<int64_t> positions(outer * inner);
  const bool finds = reducer >= arg_max;
  rig.run(math::Reduce{reducer, data_type_of<T>, lines, input.place(),
                       finds ? positions.place() : values.place()});
  for (int64_t line = 0; line < outer * inner; ++line) {
    T total = identity<T>(reducer);
    int64_t position = 0;
    for (int64_t i = 0; i < extent; ++i) {
      const T x = input[(line / inner * extent + i) * inner + line % inner];
      const T before = std::exchange(total, combine(reducer, total, x));
      if (same(x, total) && (reducer >= arg_max_last || !same(x, before))) position = i;
    }
    ASSERT_TRUE(finds ? positions[line] == position : same(values[line], total))
        << info_of(reducer).name << " of " << name_of(data_type_of<T>) << " " << outer << "x" << extent << "x"
        << inner;
  }
}

template <class T>
void expect_accumulates(Rig& rig, Random& random, Reducer reducer, const Lines& lines) {
  const auto [outer, extent, inner] = lines;
  const bool exclusive = random.one_in(2);
  const bool reverse = random.one_in(2);
  const Fenced input(line_values<T>(random, reducer, lines));
  const Fenced<T> output(std::ssize(input));
  rig.run(
      math::Accumulate{reducer, data_type_of<T>, exclusive, reverse, lines, input.place(), output.place()});
  for (int64_t line = 0; line < outer * inner; ++line) {
    T total = identity<T>(reducer);
    for (int64_t i = 0; i < extent; ++i) {
      const int64_t at = (line / inner * extent + (reverse ? extent - 1 - i : i)) * inner + line % inner;
      const T before = std::exchange(total, combine(reducer, total, input[at]));
      if (!same(output[at], exclusive ? before : total)) FAIL() << outer << "x" << extent << "x" << inner;
    }
  }
}

template <class T>
class LinesTest : public ::testing::Test {};
using Types = ::testing::Types<float, double, std::int32_t, std::int64_t, std::uint64_t>;
TYPED_TEST_SUITE(LinesTest, Types);

TYPED_TEST(LinesTest, ReduceMatchesAPlainLoop) {
  Random random;
  for_each_target([&] {
    Rig rig;
    for (std::size_t reducer = 0; reducer < std::size(math::reducers); ++reducer) {
      for (const Lines& lines : shapes)
        expect_reduces<TypeParam>(rig, random, static_cast<Reducer>(reducer), lines);
    }
  });
}

TYPED_TEST(LinesTest, AccumulateMatchesAPlainLoop) {
  Random random;
  for_each_target([&] {
    Rig rig;
    for (const Reducer reducer : {sum, Reducer::product}) {
      for (const Lines& lines : shapes) {
        if (lines.extent > 0) expect_accumulates<TypeParam>(rig, random, reducer, lines);
      }
    }
  });
}

TEST(Reduce, SumsLongLinesAccuratelyAndAlikeOnAnyThreads) {
  for (const Lines& lines : {Lines{1, 5000001, 1}, Lines{1, 70001, 70}}) {
    const auto input = Random().values<float>(lines.extent * lines.inner, 0.1, 0.11);
    std::vector<double> exact(lines.inner);
    for (int64_t i = 0; i < std::ssize(input); ++i) exact[i % lines.inner] += input[i];
    const auto sum_on = [&](int threads) {
      std::vector<float> output(lines.inner);
      Rig(threads).run(
          math::Reduce{sum, DataType::float32, lines, address(input.data()), address(output.data())});
      return output;
    };
    for_each_target([&] {
      const std::vector<float> sums = sum_on(1);
      EXPECT_EQ(sum_on(3), sums);
      for (int64_t i = 0; i < lines.inner; ++i) EXPECT_NEAR(sums[i] / exact[i], 1, 5e-7);
    });
  }
}

const Lines row_shapes[] = {{1, 1},  {3, 2},  {2, 15},    {1, 16},   {5, 17},
                            {3, 64}, {7, 97}, {700, 384}, {2, 50257}};

std::vector<float> softmax(const std::vector<float>& values, int64_t columns, bool logarithm) {
  const Fenced input(values);
  const Fenced<float> output(std::ssize(values));
  Rig().run(math::Softmax{logarithm, std::ssize(values) / columns, columns, input.place(), output.place()});
  return output.values();
}

TEST(Softmax, MatchesFloat64) {
  Random random;
  for_each_target([&] {
    for (const auto [rows, columns, unused] : row_shapes) {
      const auto x = random.values<float>(rows * columns, -1010, -990);
      const auto y = softmax(x, columns, false);
      const auto logarithms = softmax(x, columns, true);
      for (int64_t start = 0; start < rows * columns; start += columns) {
        double total = 0;
        for (int64_t i = start; i < start + columns; ++i) total += std::exp(x[i] + 1000.0);
        for (int64_t i = start; i < start + columns; ++i) {
          const double exact = x[i] + 1000.0 - std::log(total);
          ASSERT_NEAR(y[i] / std::exp(exact), 1, 1e-6);
          ASSERT_NEAR(logarithms[i], exact, 3e-6);
        }
      }
    }
  });
}

TEST(Softmax, GivesZeroWhereMaskedAndNaNWithoutAFiniteMaximum) {
  for_each_target([] {
    for (const int64_t columns : {3, 16, 70}) {
      std::vector<float> x(columns, -INFINITY);
      const auto is_all_nan = [&] {
        const auto is_nan = [](float y) { return std::isnan(y); };
        return std::ranges::all_of(softmax(x, columns, false), is_nan) &&
               std::ranges::all_of(softmax(x, columns, true), is_nan);
      };
      EXPECT_TRUE(is_all_nan());
      x[1] = 5;
      x[2] = std::numeric_limits<float>::lowest();
      std::vector<float> expected(columns);
      expected[1] = 1;
      EXPECT_EQ(softmax(x, columns, false), expected);
      EXPECT_EQ(softmax(x, columns, true)[0], -INFINITY);
      for (const float poison : {NAN, INFINITY}) {
        x[0] = poison;
        EXPECT_TRUE(is_all_nan());
      }
    }
  });
}

TEST(Normalize, MatchesFloat64FarFromZero) {
  Random random;
  for_each_target([&] {
    Rig rig;
    for (const auto [rows, columns, unused] : row_shapes) {
      const Fenced x(random.values<float>(rows * columns, 95, 105));
      const Fenced scale(random.values<float>(columns, -1, 1));
      const Fenced bias(random.values<float>(columns, -1, 1));
      const Fenced<float> y(rows * columns);
      for (int options = 0; options < 8; ++options) {
        const bool center = (options & 1) != 0;
        const bool scales = (options & 2) != 0;
        const bool shifts = (options & 4) != 0;
        rig.run(math::Normalize{center, 0.25F, rows, columns, x.place(),
                                scales ? scale.place() : math::Address(),
                                shifts ? bias.place() : math::Address(), y.place()});
        for (int64_t start = 0; start < rows * columns; start += columns) {
          double mean = 0;
          double variance = 0;
          for (const double value : x.subspan(start, columns)) mean += center ? value / columns : 0;
          for (const double value : x.subspan(start, columns))
            variance += (value - mean) * (value - mean) / columns;
          for (int64_t i = 0; i < columns; ++i) {
            const double normal = (x[start + i] - mean) / std::sqrt(variance + 0.25);
            ASSERT_NEAR(y[start + i], normal * (scales ? scale[i] : 1) + (shifts ? bias[i] : 0), 1e-5);
          }
        }
      }
    }
  });
}

}  // namespace
}  // namespace supple::testing
