// A kernel on 16-bit floats gives just what it gives on the same values as float32, rounded at the end.
// Where the processor multiplies pairs of bfloat16, only the order of a sum may differ.

#include <deque>
#include <functional>

#include <supple/half.hpp>

#include "cpu/matrix/sliding.hpp"
#include "cpu/matrix/tile.hpp"
#include "cpu/samples.hpp"

namespace supple::testing {
namespace {

using enum DataType;

enum Role { left, right, addend, result };
using Types = std::array<DataType, 4>;

constexpr Types mixtures[] = {{float16, float16, float16, float16},
                              {bfloat16, bfloat16, bfloat16, bfloat16},
                              {float32, float16, float32, bfloat16},
                              {bfloat16, float32, float16, float32}};

std::uint16_t narrowed(float x, DataType type) {
  return type == float16 ? to_float16(x).bits : to_bfloat16(x).bits;
}
float widened(std::uint16_t x, DataType type) {
  return type == float16 ? widen(Float16{x}) : widen(BFloat16{x});
}
float rounded(float x, DataType type) { return type == float32 ? x : widened(narrowed(x, type), type); }

/// The tensors of one run, whose values fit their role's type, and which may be stored in it.
class Tensors {
 public:
  Tensors(const Types& types, bool is_narrow) : types_(types), is_narrow_(is_narrow) {}

  math::Address input(Role role, const std::vector<float>& values) {
    const DataType type = stored(role);
    const auto& memory = memory_.emplace_back(std::ssize(values) * size_of(type));
    for (std::size_t i = 0; i < values.size(); ++i) {
      const float wide = rounded(values[i], types_[role]);
      const std::uint16_t narrow = narrowed(wide, type);
      std::memcpy(&memory[i * size_of(type)], type == float32 ? &wide : static_cast<const void*>(&narrow),
                  size_of(type));
    }
    math::Address place = memory.place();
    place.type = type;
    return place;
  }

  math::Address input(Role role, int64_t count) { return input(role, random_floats(count, memory_.size())); }

  math::Address factors(int64_t count) {
    return address(factors_.emplace_back(random_floats(count, 7)).data());
  }

  math::Address output(int64_t count) {
    const math::Address place = input(result, count);
    output_ = memory_.back();
    return place;
  }

  math::Array<int64_t> list(Sizes sizes) { return array(lists_.emplace_back(std::move(sizes))); }

  math::ConstantView weights(const Sizes& sizes, const Sizes& strides) {
    const DataType type = input(right, count_of(sizes)).type;
    const std::span original = memory_.back();
    const Memory copy = Allocator().allocate(std::ssize(original));
    std::ranges::copy(original, copy.get());
    originals_.push_back(original);
    return {&weights_.emplace_back(copy, std::ssize(original), Allocator()), 0, list(sizes), list(strides),
            type};
  }

  math::Epilogue epilogue(Ending ending, const Sizes& sizes) {
    using enum math::Formula;
    const auto then = [&](math::Formula formula, DataType type, int a, int b = 0) {
      tape_.push_back({formula, type, {static_cast<std::uint16_t>(a), static_cast<std::uint16_t>(b)}});
      return static_cast<int>(inputs_.size() + tape_.size()) - 1;
    };
    int value = 0;
    if (ending != Ending::none && ending != Ending::relu) {
      Sizes strides = dense_strides(sizes);
      if (ending == Ending::add_column) strides.back() = 0;
      operands_.push_back({input(addend, count_of(sizes)), list(strides)});
      inputs_.push_back(stored(addend));
      const int operand = stored(addend) != float32 ? then(Cast, float32, 1) : 1;
      value = then(ending == Ending::multiply_negate ? Mul : Add, float32, 0, operand);
    }
    if (ending == Ending::relu || ending == Ending::add_relu) value = then(Relu, float32, value);
    if (stored(result) != float32) then(Cast, stored(result), value);
    return {{array(inputs_), array(tape_)}, array(operands_)};
  }

  /// The output in the result's type, with one pattern of bits for all NaNs.
  std::vector<std::uint32_t> results() const {
    std::vector<std::uint32_t> bits;
    for (std::size_t i = 0; i < output_.size(); i += size_of(stored(result))) {
      const void* element = &output_[i];
      const float x = stored(result) == float32
                          ? rounded(*static_cast<const float*>(element), types_[result])
                          : widened(*static_cast<const std::uint16_t*>(element), types_[result]);
      bits.push_back(std::isnan(x) ? ~0U : std::bit_cast<std::uint32_t>(x));
    }
    return bits;
  }

  void expect_weights_unpack() {
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      EXPECT_TRUE(std::equal(originals_[i].begin(), originals_[i].end(), weights_[i].bytes().get()));
    }
  }

 private:
  DataType stored(Role role) const { return is_narrow_ ? types_[role] : float32; }

  Types types_;
  bool is_narrow_;
  std::deque<Fenced<std::byte>> memory_;
  std::span<std::byte> output_;
  std::deque<std::vector<float>> factors_;
  std::deque<Sizes> lists_;
  std::deque<Weight> weights_;
  std::vector<std::span<std::byte>> originals_;
  std::vector<DataType> inputs_{float32};
  std::vector<math::Instruction> tape_;
  std::vector<math::Operand> operands_;
};

template <class Parameters>
bool works_in_pairs(const Parameters& kernel) {
  const cpu::Tiles& tiles = cpu::Tiles::chosen();
  if constexpr (std::is_same_v<Parameters, math::MatMul>) {
    return !kernel.weights.empty() && kernel.a.strides[1] % 2 == 0 &&
           tiles.suits_pairs(kernel.a.address.type, kernel.weights[0].type, kernel.columns, kernel.depth);
  } else if constexpr (std::is_same_v<Parameters, math::Conv>) {
    return kernel.weights.weight != nullptr &&
           tiles.suits_pairs(kernel.input.type, kernel.weights.type, kernel.output_channels / kernel.groups,
                             kernel.input_channels / kernel.groups);
  }
  return false;
}

/// Whether two sums that differ in float32's last digits could have been rounded to these.
bool are_neighbours(std::uint32_t a, std::uint32_t b) {
  const auto x = std::bit_cast<float>(a), y = std::bit_cast<float>(b);
  return a == b || std::abs(x - y) <= std::abs(y) / 128 + 1e-4F;
}

/// `make` gives a kernel's parameters on some tensors.
template <class Make>
void check(const Make& make) {
  for_each_target([&] {
    for (const Types& types : mixtures) {
      bool in_pairs = false;
      const auto run = [&](bool is_narrow) {
        Tensors tensors(types, is_narrow);
        const auto parameters = make(tensors);
        in_pairs = in_pairs || works_in_pairs(parameters);
        Rig().run(parameters);
        tensors.expect_weights_unpack();
        return tensors.results();
      };
      const auto narrow = run(true), wide = run(false);
      ASSERT_TRUE(in_pairs ? std::ranges::equal(narrow, wide, are_neighbours) : narrow == wide)
          << "mixture " << &types - mixtures;
    }
  });
}

TEST(Halves, EveryValueIsReadExactly) {
  for (const DataType type : {float16, bfloat16}) {
    std::vector<float> values;
    for (int bits = 0; bits < 1 << 16; ++bits) values.push_back(widened(bits, type));
    check([&](Tensors& t) {
      return math::Reduce{
          math::Reducer::max, float32, {1, 1, 1 << 16}, t.input(left, values), t.output(1 << 16)};
    });
  }
}

TEST(Halves, SoftmaxAndNormalize) {
  for (const auto& [rows, columns] : {std::pair<int64_t, int64_t>{1, 1}, {5, 17}, {300, 97}, {3, 5003}}) {
    const int64_t count = rows * columns;
    for (const bool option : {false, true}) {
      check([&, rows = rows, columns = columns](Tensors& t) {
        return math::Softmax{option, rows, columns, t.input(left, count), t.output(count)};
      });
      check([&, rows = rows, columns = columns](Tensors& t) {
        return math::Normalize{option,
                               0.01F,
                               rows,
                               columns,
                               t.input(left, count),
                               t.factors(columns),
                               t.factors(columns),
                               t.output(count)};
      });
    }
  }
}

TEST(Halves, ReduceAndAccumulate) {
  using math::Lines;
  for (const Lines& lines :
       {Lines{5, 3, 1}, Lines{3, 83, 1}, Lines{2, 40001, 1}, Lines{2, 70, 17}, Lines{1, 300, 1030}}) {
    const int64_t count = lines.outer * lines.extent * lines.inner;
    for (const math::Reducer reducer : {math::Reducer::sum, math::Reducer::min}) {
      check([&](Tensors& t) {
        return math::Reduce{reducer, float32, lines, t.input(left, count), t.output(count / lines.extent)};
      });
    }
    check([&](Tensors& t) {
      return math::Accumulate{math::Reducer::sum,   float32,        true, true, lines,
                              t.input(left, count), t.output(count)};
    });
  }
}

struct Product {
  int64_t rows, columns, depth;
  int64_t batch = 1;
  int64_t gap = 1;  ///< Between the rows of the left side.
};

void check(Product test, bool constant, bool transposed, Ending ending) {
  SCOPED_TRACE(::testing::Message() << test.rows << "x" << test.columns << "x" << test.depth << " constant "
                                    << constant << " transposed " << transposed << " ending " << int(ending));
  check([&](Tensors& t) {
    const auto [rows, columns, depth, batch, gap] = test;
    const Sizes strides = transposed ? Sizes{1, depth} : Sizes{columns, 1};
    static math::ConstantView view;
    math::MatMul product{float32, t.list({batch}), rows, columns, depth};
    product.a = {t.input(left, batch * rows * (depth + gap)), t.list({rows * (depth + gap), depth + gap, 1})};
    if (constant) product.weights = {&(view = t.weights({depth, columns}, strides)), 1};
    if (!constant) product.b = {t.input(right, depth * columns), t.list({0, strides[0], strides[1]})};
    product.bias = t.factors(columns);
    product.epilogue = t.epilogue(ending, {batch, rows, columns});
    product.output = t.output(batch * rows * columns);
    return product;
  });
}

TEST(Halves, MatMulOfEveryTileShape) {
  for (int64_t rows = 1; rows <= 7; ++rows) {
    for (const int64_t columns : {7, 19, 45, 64}) check({rows, columns, 21}, true, false, Ending::add_relu);
  }
}

TEST(Halves, MatMulOfEvenDepths) {
  for (int64_t rows = 1; rows <= 7; ++rows) {
    for (const int64_t columns : {7, 19, 45, 64})
      check({rows, columns, 22, 1, 0}, true, false, Ending::add_relu);
  }
  for (const Ending ending : all_endings) check({23, 83, 1602, 2, 2}, true, true, ending);
}

TEST(Halves, MatMulOfManyRowsInPairs) {
  for (const Ending ending : all_endings) check({70, 83, 100, 1, 0}, true, false, ending);
  for (const Product test : {Product{1100, 70, 64, 1, 0}, Product{49, 130, 1700, 1, 6}})
    check(test, true, false, Ending::add_relu);
}

TEST(Halves, MatMulWithEveryEnding) {
  for (const Ending ending : all_endings) check({23, 83, 37, 2}, true, true, ending);
}

TEST(Halves, MatMulInPassesAndTasks) {
  for (const Product test : {Product{20, 130, 1601}, Product{401, 67, 40, 3}, Product{2, 1200, 90},
                             Product{41, 3, 830}, Product{9, 20, 0}}) {
    for (const bool constant : {true, false}) {
      for (const bool transposed : {true, false}) check(test, constant, transposed, Ending::add);
    }
  }
}

TEST(Halves, MatMulOverflowsAsACastDoes) {
  const std::vector<float> a{1, 65504, 65504, -65504, 3.39e38F, not_a_number};
  std::vector<float> b{1, 1.0002F, 1.001F, 1.01F};
  b.resize(16);
  for (const float x : a) {
    check([&](Tensors& t) {
      math::MatMul product{float32, {}, 2, 16, 1};
      product.a = {t.input(left, {1, x}), t.list({1, 1})};
      product.b = {t.input(right, b), t.list({16, 1})};
      product.epilogue = t.epilogue(Ending::add, {2, 16});
      product.output = t.output(32);
      return product;
    });
  }
}

void check(int64_t groups, int64_t inputs, int64_t outputs, const Windows& windows, bool constant,
           Ending ending) {
  SCOPED_TRACE(::testing::Message() << groups << " groups of " << inputs << " to " << outputs);
  check([&](Tensors& t) {
    constexpr int64_t batch = 2;
    const int64_t positions = batch * count_of(windows, &math::Window::output);
    Sizes sizes{groups * outputs, inputs};
    for (const math::Window& axis : windows) sizes.push_back(axis.size);
    math::Conv conv{batch, groups, groups * inputs, groups * outputs, array(windows)};
    conv.input = t.input(left, batch * count_of(windows, &math::Window::input) * conv.input_channels);
    if (constant) conv.weights = t.weights(sizes, dense_strides(sizes));
    if (!constant) conv.filter = {t.input(right, count_of(sizes)), t.list(dense_strides(sizes))};
    conv.bias = t.factors(conv.output_channels);
    conv.epilogue = t.epilogue(ending, {positions, conv.output_channels});
    conv.output = t.output(positions * conv.output_channels);
    return conv;
  });
}

TEST(Halves, ConvOfRandomShapes) {
  std::minstd_rand random(3);
  for (int round = 0; round < 48; ++round) {
    SCOPED_TRACE(round);
    const int64_t groups = round % 4 == 0 ? 1 : 1 + random() % 20;
    const int64_t most = round % 4 == 1 ? 1 : round % 4 == 2 ? 4 : 40;
    const int64_t inputs = 1 + random() % most, outputs = 1 + random() % most;
    check(groups, inputs, outputs, random_windows(random), round % 5 != 0, all_endings[round / 4 % 6]);
  }
}

TEST(Halves, ConvInManyBlocks) {
  check(1, 32, 70, {same(30, 3), same(27, 3)}, true, Ending::add_relu);
  check(1, 32, 40, {same(700, 5)}, true, Ending::multiply_negate);
  check(1, 3, 20, {same(50, 7, 2), same(45, 7, 2)}, true, Ending::relu);
  check(1, 40, 70, {same(30, 1), same(20, 1)}, true, Ending::add);
  check(1, 100, 70, {same(13, 3, 2), same(12, 3, 2)}, true, Ending::add);
  check(3, 36, 40, {same(9, 1), same(7, 1)}, true, Ending::add);
  check(1, 6, 20, {same(20, 5, 2), same(17, 3)}, true, Ending::relu);
  check(1, 200, 20, {same(6, 3), same(5, 3)}, true, Ending::add);
  check(70, 1, 1, {same(40, 3), same(30, 3)}, true, Ending::add_relu);
}

TEST(Halves, Pool) {
  std::minstd_rand random(5);
  for (int round = 0; round < 30; ++round) {
    const Windows windows = round < 3 ? Windows{same(40, 3, 2), same(43, 3, 2)} : random_windows(random);
    const int64_t channels = 1 + random() % 80;
    check([&](Tensors& t) {
      return math::Pool{static_cast<math::Pooling>(round % 3),
                        2,
                        channels,
                        array(windows),
                        t.input(left, 2 * channels * count_of(windows, &math::Window::input)),
                        t.output(2 * channels * count_of(windows, &math::Window::output))};
    });
  }
}

TEST(Halves, Attention) {
  for (const int64_t queries : {1, 7, 110}) {
    for (const int64_t depth : {9, 32}) {
      check([&](Tensors& t) {
        constexpr int64_t heads = 3, keys = 70;
        const auto strides = [&](int64_t positions) {
          return t.list({positions * heads * depth, depth, heads * depth, 1});
        };
        math::Attention attention{2, heads, heads, queries, keys, depth, depth, 0.5F};
        attention.query = {t.input(left, 2 * heads * queries * depth), strides(queries)};
        attention.key = {t.input(right, 2 * heads * keys * depth), strides(keys)};
        attention.value = {t.input(addend, 2 * heads * keys * depth), strides(keys)};
        attention.output = {t.output(2 * heads * queries * depth), strides(queries)};
        return attention;
      });
    }
  }
}

}  // namespace
}  // namespace supple::testing
