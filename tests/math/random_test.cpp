#include "math/random.hpp"

#include <gtest/gtest.h>

#include <array>

namespace supple::math {
namespace {

using Words = std::array<std::uint32_t, 4>;

TEST(Random, PhiloxGivesItsPublishedAnswers) {
  EXPECT_EQ(std::to_array(philox(0, 0, 0).words), (Words{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8}));
  EXPECT_EQ(std::to_array(philox(0x299F31D0A4093822, 0x85A308D3243F6A88, 0x0370734413198A2E).words),
            (Words{0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1}));
}

TEST(Random, UniformNumbersReachNeitherEnd) {
  constexpr RandomBlock ends{{0, 0, ~0U, ~0U}};
  EXPECT_EQ(uniform<float>(ends, 0), 0x1p-24F);
  EXPECT_EQ(uniform<float>(ends, 3), 1 - 0x1p-24F);
  EXPECT_EQ(uniform<double>(ends, 0), 0x1p-53);
  EXPECT_EQ(uniform<double>(ends, 1), 1 - 0x1p-53);
}

}  // namespace
}  // namespace supple::math
