#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "cpu/rig.hpp"
#include "cpu/targets.hpp"
#include "math/kernels.hpp"

namespace supple::testing {

using Sizes = std::vector<int64_t>;

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

inline int64_t count_of(const Sizes& sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) count *= size;
  return count;
}

inline Sizes dense_strides(const Sizes& sizes) {
  Sizes strides(sizes.size(), 1);
  for (std::size_t axis = sizes.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * sizes[axis];
  return strides;
}

inline std::minstd_rand seeded(unsigned seed) { return std::minstd_rand(seed * 7919 + 1); }

/// Seeded values in [-1, 1].
inline std::vector<float> random_floats(int64_t count, unsigned seed) {
  std::minstd_rand random = seeded(seed);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 2001) / 1000 - 1;
  return values;
}

inline Weight weight_of(const std::vector<float>& values) {
  const int64_t bytes = std::ssize(values) * int64_t{sizeof(float)};
  const Memory memory = Allocator().allocate(bytes);
  if (bytes > 0) std::memcpy(memory.get(), values.data(), bytes);
  return {memory, bytes, Allocator()};
}

inline bool holds(Weight& weight, const std::vector<float>& values) {
  return values.empty() ||
         std::memcmp(weight.bytes().get(), values.data(), values.size() * sizeof(float)) == 0;
}

/// An output with marked elements after its end.
class Result {
 public:
  explicit Result(int64_t count) : values_(count + margin, mark) {}

  math::Address address() const { return testing::address(values_.data()); }

  std::vector<std::uint32_t> bits() const {
    std::vector<std::uint32_t> words(values_.size());
    std::memcpy(words.data(), values_.data(), words.size() * sizeof(float));
    return words;
  }

  /// Expects NaN and infinities in the same places, and otherwise an error within `tolerance` of the largest.
  void expect(const std::vector<double>& expected, double tolerance = 1e-5) const {
    ASSERT_EQ(expected.size() + margin, values_.size());
    double largest = 1;
    for (const double value : expected) {
      largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    }
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const double wanted = i < expected.size() ? expected[i] : mark;
      const bool matches = std::isnan(wanted)
                               ? std::isnan(values_[i])
                               : values_[i] == wanted || std::abs(values_[i] - wanted) <= tolerance * largest;
      if (!matches) FAIL() << "element " << i << " is " << values_[i] << ", not " << wanted;
    }
  }

  static constexpr float mark = -12345;

 private:
  static constexpr std::size_t margin = 32;
  std::vector<float> values_;
};

/// What follows a kernel: nothing, each form that the tile knows, and two that need the tape.
enum class Ending { none, relu, add, add_relu, add_column, multiply_negate };
inline constexpr Ending all_endings[] = {Ending::none,     Ending::relu,       Ending::add,
                                         Ending::add_relu, Ending::add_column, Ending::multiply_negate};

/// An epilogue for a dense output of `sizes`, and the same in double precision.
class TestEpilogue {
 public:
  TestEpilogue(Ending ending, const Sizes& sizes)
      : ending_(ending),
        columns_(sizes.back()),
        values_(random_floats(count_of(sizes), 99)),
        strides_(dense_strides(sizes)) {
    if (ending == Ending::add_column) strides_.back() = 0;
    if (ending == Ending::none) return;
    using enum math::Formula;
    if (ending == Ending::relu) {
      instructions_ = {{Relu, DataType::float32, {0}}};
      return;
    }
    operands_ = {{address(values_.data()), array(strides_)}};
    types_.push_back(DataType::float32);
    instructions_ = {{ending == Ending::multiply_negate ? Mul : Add, DataType::float32, {1, 0}}};
    if (ending == Ending::add_relu) instructions_.push_back({Relu, DataType::float32, {2}});
    if (ending == Ending::multiply_negate) instructions_.push_back({Neg, DataType::float32, {2}});
  }

  math::Epilogue epilogue() const { return {{array(types_), array(instructions_)}, array(operands_)}; }

  double operator()(double sum, int64_t index) const {
    if (ending_ == Ending::multiply_negate) return -sum * values_[index];
    if (ending_ == Ending::add_column) return sum + values_[index - index % columns_];
    if (ending_ == Ending::add || ending_ == Ending::add_relu) sum += values_[index];
    return (ending_ == Ending::relu || ending_ == Ending::add_relu) && sum < 0 ? 0 : sum;
  }

 private:
  Ending ending_;
  int64_t columns_;
  std::vector<float> values_;
  Sizes strides_;
  std::vector<DataType> types_{DataType::float32};
  std::vector<math::Instruction> instructions_;
  std::vector<math::Operand> operands_;
};

}  // namespace supple::testing
