#pragma once

#include "cuda/work.hpp"

namespace supple::cuda {

/// How many neighbouring elements a thread takes, so that the widest move 16 bytes at a time.
constexpr int pack_size(int widest) { return widest <= 2 ? 8 : 16 / widest; }

/// The pieces of `count` elements along the last axis that cover a shape.
int64_t count_pieces(math::Array<int64_t> sizes, int count);

// These two lay out a `Walk` of kernels/walk.cuh: first its shape, and then each operand.
void append_walk(Steps& steps, math::Array<int64_t> sizes, int count);
void append_operand(Steps& steps, const math::Operand& operand);

}  // namespace supple::cuda
