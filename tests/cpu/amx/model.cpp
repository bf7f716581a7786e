#include "cpu/amx/model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>

bool supple::cpu::amx::is_usable() { return true; }

namespace supple::testing {
namespace {

void fault_unless(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(rule);
}

float flushed(float x) { return std::abs(x) < std::numeric_limits<float>::min() ? 0 : x; }

std::uint32_t add_pairs(std::uint32_t sum, std::uint32_t a, std::uint32_t b) {
  const auto number = [](std::uint32_t bits) { return flushed(std::bit_cast<float>(bits)); };
  return std::bit_cast<std::uint32_t>(flushed(number(sum) + number(a << 16) * number(b << 16) +
                                              number(a & 0xFFFF0000) * number(b & 0xFFFF0000)));
}

std::uint32_t add_bytes(std::uint32_t sum, std::uint32_t a, std::uint32_t b) {
  for (int shift = 0; shift < 32; shift += 8)
    sum += static_cast<std::uint8_t>(a >> shift) * static_cast<std::int8_t>(b >> shift);
  return sum;
}

}  // namespace

AmxModel& AmxModel::of_thread() {
  thread_local AmxModel model;
  return model;
}

AmxModel::Matrix& AmxModel::in_use(int index) {
  fault_unless(shapes_.palette == 1, "no shapes are loaded");
  fault_unless(0 <= index && index < 8 && shapes_.rows[index] > 0, "the register has no shape");
  fault_unless(shapes_.bytes[index] % 4 == 0, "rows must be whole words");
  return registers_[index];
}

void AmxModel::load_shapes(const cpu::amx::Shapes& shapes) {
  fault_unless(shapes.palette == 1 && shapes.start_row == 0, "there is only palette 1");
  fault_unless(std::ranges::count(shapes.reserved, 0) == 14, "reserved bytes must be zero");
  for (int index = 0; index < 16; ++index) {
    const int rows = shapes.rows[index], bytes = shapes.bytes[index];
    fault_unless(rows <= (index < 8 ? 16 : 0) && bytes <= 64, "a shape is too large");
    fault_unless((rows == 0) == (bytes == 0), "a shape is half empty");
  }
  shapes_ = shapes;
  registers_ = {};
  ++counts.shape_loads;
}

void AmxModel::clear(int target) { in_use(target) = {}; }

void AmxModel::load(int target, const void* rows, std::int64_t stride) {
  Matrix& matrix = in_use(target) = {};
  for (int row = 0; row < shapes_.rows[target]; ++row)
    std::memcpy(matrix[row].data(), static_cast<const char*>(rows) + row * stride, shapes_.bytes[target]);
}

void AmxModel::store(int source, void* rows, std::int64_t stride) {
  const Matrix& matrix = in_use(source);
  for (int row = 0; row < shapes_.rows[source]; ++row)
    std::memcpy(static_cast<char*>(rows) + row * stride, matrix[row].data(), shapes_.bytes[source]);
}

void AmxModel::add_products(DataType type, int sums, int left, int right) {
  Matrix& c = in_use(sums);
  const Matrix &a = in_use(left), &b = in_use(right);
  fault_unless(sums != left && sums != right && left != right, "the registers must differ");
  fault_unless(shapes_.rows[sums] == shapes_.rows[left] && shapes_.bytes[sums] == shapes_.bytes[right] &&
                   shapes_.bytes[left] == 4 * shapes_.rows[right],
               "the shapes do not make a product");
  for (int row = 0; row < shapes_.rows[sums]; ++row) {
    for (int word = 0; word < shapes_.rows[right]; ++word) {
      for (int column = 0; column < shapes_.bytes[sums] / 4; ++column) {
        std::uint32_t& sum = c[row][column];
        sum = type == DataType::bfloat16 ? add_pairs(sum, a[row][word], b[word][column])
                                         : add_bytes(sum, a[row][word], b[word][column]);
      }
    }
  }
  ++counts.products;
}

}  // namespace supple::testing
