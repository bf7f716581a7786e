#include <gtest/gtest.h>

#include <numeric>

#include <supple/error.hpp>

#include "cpu/samples.hpp"
#include "cpu/targets.hpp"
#include "math/kernels.hpp"

namespace supple::testing {
namespace {

template <class T>
void expect_copies(Rig& rig, Random& random, const Sizes& sizes, const Layout& from, const Layout& to) {
  const Fenced<T> source(from.span);
  for (T& element : source) element = static_cast<T>(random.bits());
  const Fenced<T> target(to.span);
  std::vector<T> expected(to.span);
  for (int64_t i = 0, count = product(sizes); i < count; ++i)
    expected[to.offset_of(sizes, i)] = source[from.offset_of(sizes, i)];
  rig.run(math::Copy{sizeof(T),
                     array(sizes),
                     {source.place(from.origin), array(from.strides)},
                     {target.place(to.origin), array(to.strides)}});
  EXPECT_TRUE(target.values() == expected)
      << sizeof(T) << " bytes, " << ::testing::PrintToString(std::vector{sizes, from.strides, to.strides});
}

void expect_copies_of_each_width(Rig& rig, Random& random, const Sizes& sizes, const Layout& from,
                                 const Layout& to) {
  expect_copies<std::uint8_t>(rig, random, sizes, from, to);
  expect_copies<std::uint16_t>(rig, random, sizes, from, to);
  expect_copies<std::uint32_t>(rig, random, sizes, from, to);
  expect_copies<std::uint64_t>(rig, random, sizes, from, to);
}

TEST(Copy, MovesBetweenAnyLayouts) {
  Random random;
  for_each_target([&] {
    Rig rig;
    for (int trial = 0; trial < 150; ++trial) {
      const Sizes sizes = random.sizes(trial % 30 == 0 ? 300000 : 10000);
      expect_copies_of_each_width(rig, random, sizes, random.layout(sizes), random.layout(sizes, false));
    }
  });
}

TEST(Copy, TransposesAnySize) {
  Random random;
  for_each_target([&] {
    Rig rig;
    for (const int64_t rows : {2, 3, 4, 5, 17, 64, 131}) {
      for (const int64_t columns : {2, 3, 4, 7, 16, 33, 65, 200}) {
        expect_copies_of_each_width(rig, random, {rows, columns}, {{1, rows}, 0, rows * columns},
                                    {{columns, 1}, 0, rows * columns});
      }
    }
  });
}

TEST(Copy, WalksTheHighestRank) {
  Sizes sizes;
  Layout reversed_axes;
  for (int axis = 0; axis < max_rank; ++axis) {
    sizes.push_back(axis % 3 == 0 ? 2 : 1);
    reversed_axes.strides.push_back(reversed_axes.span);
    reversed_axes.span *= sizes.back();
  }
  Random random;
  Rig rig;
  expect_copies<std::uint32_t>(rig, random, sizes, reversed_axes, random.layout(sizes, false));
}

TEST(Write, StoresItsValues) {
  const Sizes values{3, -1, INT64_MAX};
  const Fenced<int64_t> output(3);
  Rig().run(math::Write{array(values), output.place()});
  EXPECT_EQ(output.values(), values);
}

TEST(Iota, CountsFromZero) {
  for (const int64_t count : {1, 200001}) {
    const Fenced<int64_t> output(count);
    Rig().run(math::Iota{count, output.place()});
    Sizes expected(count);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(output.values(), expected);
  }
}

/// Gathers from `[3, 5, sizes...]` by one index or two, of different types.
template <class T>
void expect_gathers(Rig& rig, Random& random, int64_t index_count) {
  const Sizes sizes = random.sizes(random.one_in(20) ? 100000 : 5000);
  const Layout layout = random.layout(sizes);
  Layout index_layouts[] = {random.layout(sizes), random.layout(sizes)};
  if (random.one_in(2)) index_layouts[0].strides.back() = index_layouts[1].strides.back() = 0;
  const Fenced<T> data(15 * layout.span);
  for (T& element : data) element = static_cast<T>(random.bits());
  const Fenced first(random.values<int64_t>(index_layouts[0].span, -5.9, 4.9));
  const Fenced second(random.values<std::int32_t>(index_layouts[1].span, -3.9, 2.9));
  const math::Gather::Index indices[] = {
      {{first.place(index_layouts[0].origin), array(index_layouts[0].strides)},
       DataType::int64,
       5,
       layout.span},
      {{second.place(index_layouts[1].origin), array(index_layouts[1].strides)},
       DataType::int32,
       3,
       5 * layout.span}};
  const Fenced<T> output(product(sizes));
  rig.run(math::Gather{sizeof(T),
                       array(sizes),
                       {data.place(layout.origin), array(layout.strides)},
                       {indices, index_count},
                       output.place()});
  for (int64_t i = 0; i < std::ssize(output); ++i) {
    const int64_t inner = (first[index_layouts[0].offset_of(sizes, i)] + 5) % 5;
    const int64_t outer = index_count == 2 ? (second[index_layouts[1].offset_of(sizes, i)] + 3) % 3 : 0;
    if (output[i] != data[(outer * 5 + inner) * layout.span + layout.offset_of(sizes, i)])
      FAIL() << "element " << i;
  }
}

TEST(Gather, FollowsAnyLayouts) {
  Random random;
  for_each_target([&] {
    Rig rig;
    for (int trial = 0; trial < 40; ++trial) {
      expect_gathers<std::uint8_t>(rig, random, 1 + trial % 2);
      expect_gathers<std::uint16_t>(rig, random, 1 + trial % 2);
      expect_gathers<std::uint32_t>(rig, random, 1 + trial % 2);
      expect_gathers<std::uint64_t>(rig, random, 1 + trial % 2);
    }
  });
}

TEST(Gather, NamesAnIndexOutOfRangeAndItsBound) {
  const Sizes data_strides{0, 1};
  const Sizes index_strides{1, 0};
  for (const int64_t columns : {1, 40}) {
    for (const int64_t bad : {int64_t{7}, int64_t{-8}, INT64_MIN, INT64_MAX}) {
      const Sizes sizes{2, columns};
      const Fenced<float> data(7 * columns);
      const Fenced<float> output(2 * columns);
      const Fenced values(Sizes{-7, bad});
      const math::Gather::Index index{{values.place(), array(index_strides)}, DataType::int64, 7, columns};
      const math::Gather gather{
          4, array(sizes), {data.place(), array(data_strides)}, {&index, 1}, output.place()};
      try {
        Rig().run(gather);
        ADD_FAILURE() << "took index " << bad;
      } catch (const RunError& error) {
        EXPECT_EQ(error.what(), "index " + std::to_string(bad) + " is outside [-7, 7)");
      }
    }
  }
}

}  // namespace
}  // namespace supple::testing
