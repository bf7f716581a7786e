
#include <gtest/gtest.h>

#include <cmath>

#include <supple/half.hpp>

#include "math/elements.hpp"

namespace supple::math {
namespace {

template <class Half>
class HalfTest : public ::testing::Test {
 protected:
  static constexpr int fraction_bits = is_same<Half, Float16> ? 10 : 7;
  static constexpr int infinity = 0x7FFF >> fraction_bits << fraction_bits;

  /// From the format's definition, with infinity's bits read as an ordinary number.
  static double magnitude(int bits) {
    const int bias = infinity >> fraction_bits >> 1;
    const int exponent = bits >> fraction_bits;
    const int fraction = bits % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
    return std::ldexp(fraction, std::max(exponent, 1) - bias - fraction_bits);
  }
};

using Halves = ::testing::Types<Float16, BFloat16>;
TYPED_TEST_SUITE(HalfTest, Halves);

TYPED_TEST(HalfTest, WidensEveryValueExactly) {
  for (int bits = 0; bits < 0x10000; ++bits) {
    const float wide = widen(TypeParam{static_cast<std::uint16_t>(bits)});
    const int rest = bits & 0x7FFF;
    ASSERT_EQ(std::signbit(wide), bits != rest);
    if (rest > this->infinity) {
      ASSERT_TRUE(std::isnan(wide) && std::isnan(widen(convert<TypeParam>(wide)))) << bits;
    } else {
      ASSERT_EQ(std::abs(wide), rest == this->infinity ? INFINITY : this->magnitude(rest)) << bits;
      ASSERT_EQ(convert<TypeParam>(wide).bits, bits);
    }
  }
}

TYPED_TEST(HalfTest, RoundsOnceToTheNearestEven) {
  const auto check = [](auto middle, int below) {
    for (const int sign : {0, 0x8000}) {
      const auto tie = sign != 0 ? -middle : middle;
      ASSERT_EQ(convert<TypeParam>(tie).bits, sign + below + below % 2);
      ASSERT_EQ(convert<TypeParam>(std::nextafter(tie, tie * 0)).bits, sign + below);
      ASSERT_EQ(convert<TypeParam>(std::nextafter(tie, tie * 2)).bits, sign + below + 1);
    }
  };
  for (int below = 0; below < this->infinity && !this->HasFailure(); ++below) {
    const double middle = (this->magnitude(below) + this->magnitude(below + 1)) / 2;
    check(middle, below);
    check(static_cast<float>(middle), below);
  }
}

TYPED_TEST(HalfTest, NarrowsFloat64BeyondFloat32) {
  EXPECT_EQ(convert<TypeParam>(1e300).bits, this->infinity);
  EXPECT_EQ(convert<TypeParam>(highest<double>).bits, this->infinity);
  EXPECT_EQ(convert<TypeParam>(-1e-300).bits, 0x8000);
  EXPECT_TRUE(std::isnan(widen(convert<TypeParam>(std::nan("")))));
}

}  // namespace
}  // namespace supple::math
