#pragma once

#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "cuda/matrix/kernels/arguments.hpp"
#include "cuda/tape.hpp"
#include "cuda/walk.hpp"

namespace supple::cuda {

using Sizes = std::vector<int64_t>;

constexpr bool is_known(int64_t size) { return size != math::unknown; }

/// It is `unknown` if any of them is.
inline int64_t product_of(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, [](int64_t a, int64_t b) {
    return is_known(a) && is_known(b) ? a * b : math::unknown;
  });
}

constexpr int64_t round_up(int64_t count, int64_t size) { return divide_up(count, size) * size; }

/// The elements in a chunk.
constexpr int chunk_size_of(DataType type) { return chunk_bytes / size_of(type); }

inline math::Address address_of(const ConstMemory& constant, DataType type) {
  return {static_cast<int64_t>(device_pointer(constant.get())), weights_base, type};
}

/// Without the float status, which the tape finds itself.
inline std::span<const math::Operand> operands_of(const math::Epilogue& epilogue, const TapeCode& tape) {
  return std::span(epilogue.operands).first(tape.inputs - 1);
}

/// A `math::Operand` that owns its strides. The kernels see it as a `Strided`.
struct View {
  math::Address address;
  Sizes strides;

  static View of(const math::Operand& operand) {
    return {operand.address, {operand.strides.begin(), operand.strides.end()}};
  }

  void append_to(Steps& steps) const {
    append_operand(steps, {address, {strides.data(), std::ssize(strides)}});
  }
};

}  // namespace supple::cuda
