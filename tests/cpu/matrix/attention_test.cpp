#include <bit>

#include "cpu/matrix/support.hpp"

namespace supple::testing {
namespace {

/// A mask that is added, which the tile does, or one that chooses, which takes a tape.
enum class Mask { none, added, chosen };

struct Case {
  int64_t batch, heads, key_heads, queries, keys, depth, value_depth;
  Mask mask = Mask::none;
  bool zero_nan = false;
};

std::vector<double> softmax(std::vector<double> scores, bool zero_nan) {
  double largest = -infinity, sum = 0;
  for (const double score : scores) largest = std::max(largest, score);
  for (double& score : scores) sum += score = std::exp(score - largest);
  for (double& score : scores) score = zero_nan && std::isnan(sum) ? 0 : score / sum;
  return scores;
}

void check(const Case& test) {
  const auto [batch, heads, key_heads, queries, keys, depth, value_depth, mask, zero_nan] = test;
  SCOPED_TRACE(::testing::Message() << queries << " queries, " << keys << " keys, mask " << int(mask));
  // Heads lie side by side within a position, and the keys and values in a cache with room to spare.
  const int64_t capacity = keys + 3;
  const Sizes query_strides{queries * heads * depth, depth, heads * depth, 1};
  const Sizes output_strides{queries * heads * value_depth, value_depth, heads * value_depth, 1};
  const Sizes key_strides = dense_strides({batch, key_heads, capacity, depth});
  const Sizes value_strides = dense_strides({batch, key_heads, capacity, value_depth});
  const Sizes mask_strides{queries * keys, 0, keys, 1};
  const std::vector<float> query = random_floats(batch * query_strides[0], 1);
  const std::vector<float> key = random_floats(batch * key_strides[0], 2);
  const std::vector<float> value = random_floats(batch * value_strides[0], 3);
  std::vector<float> added = random_floats(batch * queries * keys, 4);
  std::vector<std::uint8_t> kept;
  for (float& bias : added) {
    // The second query sees no key at all.
    kept.push_back(bias > -0.5F && std::ssize(kept) / keys != 1);
    bias = !kept.back() ? -infinity : mask == Mask::added ? bias : 0;
  }

  constexpr float scale = 0.7F;
  std::vector<double> expected(batch * output_strides[0]);
  for (int64_t row = 0; row < batch * heads * queries; ++row) {
    const int64_t item = row / queries / heads, head = row / queries % heads, position = row % queries;
    const auto start = [&](const Sizes& strides, int64_t in_head, int64_t at) {
      return item * strides[0] + in_head * strides[1] + at * strides[2];
    };
    const int64_t key_head = head / (heads / key_heads);
    std::vector<double> scores(keys);
    for (int64_t k = 0; k < keys; ++k) {
      const float* x = query.data() + start(query_strides, head, position);
      const float* y = key.data() + start(key_strides, key_head, k);
      for (int64_t i = 0; i < depth; ++i) scores[k] += double{scale} * x[i] * y[i];
      if (mask != Mask::none) scores[k] += added[start(mask_strides, head, position) + k];
    }
    const std::vector<double> weights = softmax(scores, zero_nan);
    double* sums = &expected[start(output_strides, head, position)];
    for (int64_t k = 0; k < keys; ++k) {
      const float* values = &value[start(value_strides, key_head, k)];
      for (int64_t i = 0; i < value_depth; ++i) sums[i] += weights[k] * values[i];
    }
  }

  using enum math::Formula;
  using Instructions = std::vector<math::Instruction>;
  constexpr DataType float32 = DataType::float32;
  const bool adds = mask == Mask::added;
  const std::vector<DataType> types{float32, adds ? float32 : DataType::boolean};
  const Instructions instructions =
      adds ? Instructions{{Add, float32, {0, 1}}}
           : Instructions{{Constant, float32, {}, std::bit_cast<std::uint32_t>(-infinity)},
                          {Where, float32, {1, 0, 2}}};
  const std::vector<math::Operand> operands{
      {adds ? address(added.data()) : address(kept.data()), array(mask_strides)}};
  for_each_target([&] {
    const Result result(std::ssize(expected));
    math::Attention attention{test.batch, test.heads,       test.key_heads, test.queries, test.keys,
                              test.depth, test.value_depth, scale,          test.zero_nan};
    attention.query = {address(query.data()), array(query_strides)};
    attention.key = {address(key.data()), array(key_strides)};
    attention.value = {address(value.data()), array(value_strides)};
    if (test.mask != Mask::none) attention.scores = {{array(types), array(instructions)}, array(operands)};
    attention.output = {result.address(), array(output_strides)};
    Rig().run(attention);
    result.expect(expected);
  });
}

TEST(Attention, MatchesTheDefinitionAtAwkwardLengths) {
  for (const Mask mask : {Mask::none, Mask::added, Mask::chosen}) {
    for (const int64_t queries : {1, 2, 5, 13, 53}) {
      for (const int64_t keys : {1, 7, 16, 83}) {
        check({2, 4, 2, queries, keys, 32, 32, mask});
        check({1, 3, 3, queries, keys, 19, 70, mask});
      }
    }
  }
}

TEST(Attention, SplitsOneLongHeadBetweenThreads) {
  check({1, 1, 1, 150, 801, 16, 8, Mask::added});
  check({1, 1, 1, 150, 130, 16, 8, Mask::chosen});
}

TEST(Attention, GivesZerosForAFullyMaskedRowWhenAsked) {
  for (const int64_t queries : {2, 9}) check({1, 2, 1, queries, 21, 8, 8, Mask::added, true});
}

TEST(Attention, SumsOverNothing) {
  for (const int64_t queries : {1, 9}) {
    check({1, 2, 2, queries, 0, 8, 8});
    check({1, 2, 2, queries, 5, 0, 8});
  }
}

}  // namespace
}  // namespace supple::testing
