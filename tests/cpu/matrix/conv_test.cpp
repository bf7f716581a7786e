#include "cpu/matrix/sliding.hpp"

namespace supple::testing {
namespace {

/// Binds a convolution only to read its trace line.
class Describer final : runtime::Binder {
 public:
  std::string describe(cpu::Device& device, const math::Conv& conv) {
    const auto kernel = device.kernels().prepare(conv.name, &conv);
    return kernel->describe(kernel->bind(&conv, *this).args, *device.make_stream());
  }

 private:
  math::Address scratch(int64_t /*bytes*/) override { return {}; }
  void* allocate(int64_t bytes) override { return tables_.allocate(bytes); }

  std::pmr::monotonic_buffer_resource tables_;
};

struct Case {
  int64_t batch, groups, inputs, outputs;  // The channels are those of one group.
  Windows windows;
  Ending ending = Ending::none;
  bool constant = true;
  bool non_finite = false;
};

void check(const Case& test, std::string_view method = "") {
  SCOPED_TRACE(::testing::Message() << test.groups << " groups of " << test.inputs << " to " << test.outputs
                                    << " ending " << int(test.ending) << " constant " << test.constant);
  const int64_t inputs = test.groups * test.inputs, outputs = test.groups * test.outputs;
  const int64_t positions = test.batch * count_of(test.windows, &math::Window::output);
  const int64_t taps = count_of(test.windows, &math::Window::size);
  std::vector<float> input =
      random_floats(test.batch * count_of(test.windows, &math::Window::input) * inputs, 1);
  const std::vector<float> filter = random_floats(outputs * test.inputs * taps, 2);
  const std::vector<float> bias = random_floats(outputs, 3);
  const bool has_bias = test.ending != Ending::add;
  if (test.non_finite) input[1] = infinity, input[input.size() / 2] = not_a_number;
  const TestEpilogue ending(test.ending, {positions, outputs});

  std::vector<double> expected(positions * outputs);
  for (int64_t position = 0; position < positions; ++position) {
    double* sums = &expected[position * outputs];
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Reach at = reach(test.windows, position, tap);
      for (int64_t out = 0; out < outputs && at.inside; ++out) {
        const float* x = input.data() + at.input * inputs + out / test.outputs * test.inputs;
        for (int64_t in = 0; in < test.inputs; ++in) {
          sums[out] += double{x[in]} * filter[(out * test.inputs + in) * taps + tap];
        }
      }
    }
    for (int64_t out = 0; out < outputs; ++out) {
      sums[out] = ending(sums[out] + (has_bias ? bias[out] : 0), position * outputs + out);
    }
  }

  Sizes sizes{outputs, test.inputs};
  for (const math::Window& axis : test.windows) sizes.push_back(axis.size);
  const Sizes strides = dense_strides(sizes);
  for_each_target([&] {
    Weight weight = weight_of(filter);
    const Result result(std::ssize(expected));
    math::Conv conv{test.batch, test.groups, inputs, outputs, array(test.windows), address(input.data())};
    if (test.constant) conv.weights = {&weight, 0, array(sizes), array(strides)};
    if (!test.constant) conv.filter = {address(filter.data()), array(strides)};
    if (has_bias) conv.bias = address(bias.data());
    conv.epilogue = ending.epilogue();
    conv.output = result.address();
    Rig rig;
    rig.run(conv);
    if (!method.empty()) {
      const std::string line = Describer().describe(rig.device(), conv);
      EXPECT_NE(line.find(method), std::string::npos) << line;
    }
    result.expect(expected);
    EXPECT_TRUE(holds(weight, filter));
  });
}

TEST(Conv, MatchesTheDefinitionOnRandomShapes) {
  std::minstd_rand random = seeded(1);
  constexpr int64_t channels[][3] = {{1, 1, 5},  {1, 3, 20}, {1, 35, 7}, {2, 5, 18}, {3, 2, 3},
                                     {21, 1, 1}, {70, 1, 1}, {9, 1, 2},  {19, 4, 4}, {5, 3, 8},
                                     {2, 37, 2}, {23, 1, 3}, {15, 2, 5}, {1, 17, 1}, {1, 4, 70}};
  for (int round = 0; round < 220; ++round) {
    SCOPED_TRACE(round);
    const auto& [groups, inputs, outputs] = channels[round % std::size(channels)];
    check({1 + round % 2, groups, inputs, outputs, random_windows(random), all_endings[random() % 6],
           random() % 4 != 0});
  }
}

TEST(Conv, HandlesTheUsualLayers) {
  check({1, 1, 3, 64, {same(45, 7, 2), same(38, 7, 2)}, Ending::relu});
  check({2, 1, 40, 130, {window(15, 1), window(14, 1)}, Ending::add_relu});
  check({1, 1, 40, 70, {window(15, 1, 2), window(14, 1, 2)}});
  check({1, 1, 100, 70, {same(9, 3, 2), same(9, 3, 2)}, Ending::add_relu});
  check({1, 1, 800, 17, {same(20, 3, 2)}, Ending::multiply_negate});
  check({1, 96, 1, 1, {same(30, 3), same(31, 3)}, Ending::multiply_negate});
  check({1, 1, 1, 258, {window(640, 256, 128)}});
  check({1, 1, 1, 1, {same(300, 41)}});
  check({1, 1, 40, 20, {window(14, 3, 1, 6, 6, 6), window(15, 3, 1, 6, 6, 6)}});
  check({1, 1, 128, 1, {window(1, 1)}});
  check({2, 1, 8, 9, {window(1, 1), window(20, 5), window(1, 1)}});
}

TEST(Conv, IsRightForWideStridedLayers) {
  // Their windows are copied for a crossed product, on a processor that gains by it.
  for (const int64_t inputs : {7, 37}) {
    check({1, 1, inputs, 390, {window(29, 3, 2, 1, 1, 1), window(31, 3, 2, 1, 1, 1)}, Ending::add_relu});
  }
}

TEST(Conv, StaysAccurateThroughWinogradsTransforms) {
  for (const Ending ending : {Ending::none, Ending::add_relu, Ending::multiply_negate}) {
    check({2, 1, 35, 70, {same(23, 3), window(18, 3, 1, 1, 0, 3)}, ending}, "winograd_4x4");
    check({2, 1, 64, 67, {window(150, 5), window(1, 1)}, ending}, "winograd_1x6");
  }
  check({1, 1, 200, 130, {same(7, 3), same(8, 3)}, Ending::relu}, "winograd_2x2");
  check({1, 1, 130, 130, {same(14, 3), same(13, 3)}, Ending::add}, "winograd_2x4");
  check({1, 1, 40, 33, {same(13, 5), same(12, 5)}, Ending::add}, "winograd_2x2");
  check({3, 1, 65, 48, {same(101, 3)}, Ending::add_column}, "winograd_1x6");
  check({1, 1, 64, 48, {window(3, 1), same(41, 7)}}, "winograd_1x4");
}

TEST(Conv, TransformsWideLayersWithFewerPoints) {
  check({1, 1, 192, 40, {same(200, 3)}}, "winograd_1x4");
  check({1, 1, 192, 40, {same(200, 5)}}, "winograd_1x4");
  check({1, 1, 192, 70, {same(200, 7)}}, "winograd_1x5");
}

TEST(Conv, TransformsDilatedAndLongFilters) {
  for (const Ending ending : {Ending::add_relu, Ending::multiply_negate}) {
    check({2, 1, 40, 70, {window(333, 7, 1, 5, 15, 2)}, ending}, "winograd_1x4");
    check({2, 1, 67, 50, {window(301, 11, 1, 3, 15, 15)}, ending}, "winograd_1x5");
  }
  check({1, 1, 48, 48, {window(200, 17)}}, "winograd_1x5");
  check({1, 1, 32, 40, {same(20, 3), window(31, 3, 1, 2, 2, 1)}, Ending::add}, "winograd_4x4");
  check({1, 1, 64, 64, {window(200, 11, 1, 2, 10, 10)}, Ending::none, true, true}, "winograd");
}

TEST(Conv, TransformsLayersThatAreAlsoCrossed) {
  check({1, 1, 96, 136, {same(300, 5)}, Ending::add_relu});
  check({1, 1, 400, 128, {same(260, 11)}, Ending::multiply_negate});
  check({1, 1, 96, 128, {same(30, 3), same(29, 3)}, Ending::relu, true, true});
}

TEST(Conv, SharesInputsBetweenNeighbouringDepthwiseOutputs) {
  for (const int64_t size : {3, 5, 7}) {
    check({2, 83, 1, 1, {same(4, size), same(29, size)}, Ending::add_relu});
    check({1, 16, 1, 1, {window(70, size, 2, 2, 3, 1)}, Ending::add});
  }
}

TEST(Conv, TakesAnEpilogueOnOneOutputChannel) {
  for (const Ending ending : all_endings) check({2, 1, 32, 1, {same(70, 7)}, ending});
}

TEST(Conv, SkipsTapsThatLieOnlyInThePadding) {
  for (const int64_t channels : {5, 129}) {
    check({1, 1, channels, 64, {same(1, 3)}, Ending::relu});
    check({1, 1, channels, 64, {same(2, 3, 2)}, Ending::relu});
    check({9, 1, channels, 20, {same(2, 7), same(2, 7)}});
    check({1, 1, channels, 4, {window(1, 1, 9, 1, 2, 0)}});
  }
}

TEST(Conv, WithoutInputGivesTheBias) {
  check({1, 1, 0, 5, {same(9, 3)}});
  check({1, 2, 0, 2, {same(9, 3)}});
  check({1, 1, 3, 5, {window(0, 1, 1, 1, 1, 1)}});
}

TEST(Conv, KeepsInfinitiesAndNaNToTheirWindowsAndGroups) {
  for (const auto& [groups, channels] : {std::pair{1, 3}, {20, 1}, {6, 4}}) {
    check({1, groups, channels, channels, {same(16, 3), same(16, 3)}, Ending::relu, true, true});
  }
  check({1, 1, 32, 32, {same(16, 3), same(16, 3)}, Ending::relu, true, true}, "winograd");
}

}  // namespace
}  // namespace supple::testing
