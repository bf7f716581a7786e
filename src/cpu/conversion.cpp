#include "cpu/conversion.hpp"

#include <utility>

namespace supple::cpu {

Conversion::Conversion(DataType from, DataType to)
    : loop_(from != to ? cast_loop(from, to) : nullptr),
      source_width_(size_of(from)),
      target_width_(size_of(to)) {}

void Conversion::operator()(const void* source, int64_t source_stride, void* target, int64_t target_stride,
                            int64_t rows, int64_t columns) const {
  if (rows == 0 || columns == 0) return;
  if (source_stride == columns && target_stride == columns) columns *= std::exchange(rows, 1);
  const Slot slot{static_cast<const std::byte*>(source), source_stride * source_width_, 1};
  constexpr std::uint8_t operands[3] = {};
  loop_(&slot, operands, static_cast<std::byte*>(target), target_stride * target_width_, rows, columns);
}

}  // namespace supple::cpu
