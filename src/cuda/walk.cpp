#include "cuda/walk.hpp"

#include "cuda/kernels/elements.hpp"

namespace supple::cuda {

int64_t count_pieces(math::Array<int64_t> sizes, int count) {
  int64_t pieces = divide_up(sizes.back(), count);
  for (int64_t axis = 0; axis + 1 < sizes.size; ++axis) pieces *= sizes[axis];
  return pieces;
}

void append_walk(Steps& steps, math::Array<int64_t> sizes, int count) {
  steps.append(WalkHead{count_pieces(sizes, count), sizes.back()});
  for (int64_t axis = 0; axis + 1 < sizes.size; ++axis) steps.append(Divisor(sizes[axis]));
  steps.append(Divisor(divide_up(sizes.back(), count)));
}

void append_operand(Steps& steps, const math::Operand& operand) {
  steps.append(WalkOperand{operand.address, size_of(operand.address.type)});
  for (const int64_t stride : operand.strides) steps.append(stride);
}

}  // namespace supple::cuda
