#include "cpu/matrix/support.hpp"

namespace supple::testing {
namespace {

enum class Layout { row_major, transposed, scattered };

struct Case {
  int64_t rows, columns, depth;
  bool constant = true;
  Layout layout = Layout::row_major;
  Ending ending = Ending::none;
  bool bias = false;
  Sizes batch;
  bool non_finite = false;
};

void check(const Case& test) {
  const auto [rows, columns, depth] = std::tuple(test.rows, test.columns, test.depth);
  SCOPED_TRACE(::testing::Message() << rows << "x" << columns << "x" << depth << " constant " << test.constant
                                    << " layout " << int(test.layout) << " ending " << int(test.ending));
  const int64_t items = count_of(test.batch);
  const int64_t a_row = depth + 3;
  const int64_t b_item = 2 * depth * columns;
  std::vector<float> a = random_floats(items * rows * a_row, 1);
  std::vector<float> b = random_floats(items * b_item, 2);
  const std::vector<float> bias = random_floats(columns, 3);
  if (test.non_finite) a[0] = infinity, a[2 * a_row + 1] = not_a_number, b[2] = -infinity;

  // The scattered layout runs backwards along the depth.
  const Sizes b_matrix = test.layout == Layout::row_major    ? Sizes{columns, 1}
                         : test.layout == Layout::transposed ? Sizes{1, depth}
                                                             : Sizes{-2 * columns, 2};
  const int64_t b_start = b_matrix[0] < 0 && depth > 0 ? (depth - 1) * 2 * columns : 0;
  Sizes a_strides{a_row, 1}, b_strides = b_matrix, output_sizes = test.batch;
  for (int64_t axis = std::ssize(test.batch) - 1, step = 1; axis >= 0; step *= test.batch[axis--]) {
    a_strides.insert(a_strides.begin(), step * rows * a_row);
    b_strides.insert(b_strides.begin(), step * b_item);
  }
  output_sizes.insert(output_sizes.end(), {rows, columns});
  const TestEpilogue ending(test.ending, output_sizes);

  std::vector<double> expected;
  for (int64_t row = 0; row < items * rows; ++row) {
    const float* right = b.data() + b_start + (test.constant ? 0 : row / rows * b_item);
    for (int64_t column = 0; column < columns; ++column) {
      double sum = test.bias ? bias[column] : 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum += double{a[row * a_row + k]} * right[k * b_matrix[0] + column * b_matrix[1]];
      }
      expected.push_back(ending(sum, std::ssize(expected)));
    }
  }

  for_each_target([&] {
    Weight weight = weight_of(b);
    const Sizes b_sizes{depth, columns};
    const std::vector<math::ConstantView> views{{&weight, b_start, array(b_sizes), array(b_matrix)}};
    const Result result(std::ssize(expected));
    math::MatMul product{DataType::float32, array(test.batch), rows, columns, depth};
    product.a = {address(a.data()), array(a_strides)};
    if (test.constant) product.weights = array(views);
    if (!test.constant) product.b = {address(b.data() + b_start), array(b_strides)};
    if (test.bias) product.bias = address(bias.data());
    product.epilogue = ending.epilogue();
    product.output = result.address();
    Rig rig;
    rig.run(product);
    result.expect(expected);
    const auto first = result.bits();
    rig.launch();
    EXPECT_EQ(first, result.bits());
  });
}

constexpr Layout all_layouts[] = {Layout::row_major, Layout::transposed, Layout::scattered};

TEST(MatMul, IsRightForEveryTileShape) {
  for (int64_t rows = 1; rows <= 14; ++rows) {
    for (const int64_t columns : {1, 7, 16, 19, 32, 45, 64, 77}) {
      check({rows, columns, 3 + rows, true, Layout::row_major, Ending::add_relu, true});
    }
  }
}

TEST(MatMul, ReadsEveryLayoutWithEveryEnding) {
  for (const bool constant : {true, false}) {
    for (const Layout layout : all_layouts) {
      for (const Ending ending : all_endings) {
        for (const int64_t rows : {1, 5, 23}) check({rows, 83, 37, constant, layout, ending, rows != 5});
      }
      for (const int64_t columns : {1, 3, 4})
        check({41, columns, 830, constant, layout, Ending::add_relu, true});
    }
  }
}

TEST(MatMul, WalksTheBatch) {
  for (const bool constant : {true, false}) {
    for (const Ending ending : {Ending::add, Ending::multiply_negate}) {
      check({1, 20, 9, constant, Layout::transposed, ending, true, {2, 3}});
      check({31, 70, 50, constant, Layout::row_major, ending, true, {3, 1, 2}});
    }
  }
}

TEST(MatMul, SplitsLargeProductsIntoPassesAndTasks) {
  for (const bool constant : {true, false}) {
    check({20, 130, 1601, constant, Layout::row_major, Ending::add_relu, true});
    check({401, 67, 40, constant, Layout::transposed, Ending::multiply_negate, true});
    check({900, 70, 20, constant, Layout::row_major, Ending::add});
    check({3, 2500, 90, constant, Layout::row_major, Ending::add_relu, true});
    check({1, 700, 900, constant, Layout::transposed, Ending::add, true});
  }
}

TEST(MatMul, IsRightForShapesThatAreCrossed) {
  for (const Ending ending : all_endings) check({203, 400, 101, true, Layout::row_major, ending, true});
  for (const int64_t columns : {385, 401, 425, 448}) check({207, columns, 130, true, Layout::transposed});
  check({200, 390, 1603, true, Layout::row_major, Ending::add_relu, true});
  check({200, 390, 120, true, Layout::row_major, Ending::add, true, {2}});
  check({600, 390, 120, true, Layout::row_major, Ending::add_relu, false, {}, true});
}

TEST(MatMul, OfDepthZeroGivesTheBias) {
  for (const bool constant : {true, false}) {
    for (const Layout layout : all_layouts) {
      for (const int64_t rows : {1, 15}) check({rows, 70, 0, constant, layout, Ending::relu, true});
    }
  }
}

TEST(MatMul, KeepsInfinitiesAndNaN) {
  for (const bool constant : {true, false}) {
    check({9, 21, 5, constant, Layout::row_major, Ending::add_relu, false, {}, true});
  }
}

TEST(MatMul, JoinsWeightsAndGivesTheirBytesBack) {
  constexpr int64_t rows = 7, depth = 19, widths[] = {70, 5};
  const std::vector<float> a = random_floats(rows * depth, 1);
  const std::vector<float> b[] = {random_floats(depth * 70, 2), random_floats(depth * 5, 3)};
  const Sizes sizes[] = {{depth, 70}, {depth, 5}}, strides[] = {{70, 1}, {1, depth}}, a_strides{depth, 1};
  std::vector<double> expected;
  for (int64_t row = 0; row < rows; ++row) {
    for (const int part : {0, 1}) {
      for (int64_t column = 0; column < widths[part]; ++column) {
        double& sum = expected.emplace_back();
        for (int64_t k = 0; k < depth; ++k) {
          sum += double{a[row * depth + k]} * b[part][k * strides[part][0] + column * strides[part][1]];
        }
      }
    }
  }
  for_each_target([&] {
    Weight weights[] = {weight_of(b[0]), weight_of(b[1])};
    const std::weak_ptr<const std::byte> original = weights[0].bytes();
    const std::vector<math::ConstantView> views{{&weights[0], 0, array(sizes[0]), array(strides[0])},
                                                {&weights[1], 0, array(sizes[1]), array(strides[1])}};
    const Result result(rows * 75);
    Rig().run(math::MatMul{DataType::float32,
                           {},
                           rows,
                           75,
                           depth,
                           {address(a.data()), array(a_strides)},
                           {},
                           array(views),
                           {},
                           {},
                           {},
                           result.address()});
    result.expect(expected);
    EXPECT_TRUE(original.expired());
    for (const int part : {0, 1}) EXPECT_TRUE(holds(weights[part], b[part]));
  });
}

template <class T>
void check_type() {
  constexpr int64_t rows = 5, columns = 70, depth = 141;
  std::vector<T> a, b, expected(2 * rows * columns), result(expected.size(), 1);
  for (const float x : random_floats(2 * rows * depth, 1)) a.push_back(static_cast<T>(int(x * 100)));
  for (const float x : random_floats(depth * columns, 2)) b.push_back(static_cast<T>(int(x * 100)));
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    for (int64_t k = 0; k < depth; ++k) {
      expected[i] += a[i / columns * depth + k] * b[i % columns * depth + k];
    }
  }
  const Sizes batch{2}, a_strides{rows * depth, depth, 1}, b_strides{0, 1, depth};
  Rig().run(math::MatMul{data_type_of<T>,
                         array(batch),
                         rows,
                         columns,
                         depth,
                         {address(a.data()), array(a_strides)},
                         {address(b.data()), array(b_strides)},
                         {},
                         {},
                         {},
                         {},
                         address(result.data())});
  EXPECT_EQ(result, expected);
}

TEST(MatMul, ComputesInOtherTypes) {
  for_each_target([] {
    check_type<double>();
    check_type<std::int32_t>();
    check_type<std::int64_t>();
    check_type<std::uint64_t>();
  });
}

}  // namespace
}  // namespace supple::testing
