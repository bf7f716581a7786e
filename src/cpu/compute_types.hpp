#pragma once

#include <cstdint>

#include "base/error.hpp"

namespace supple::cpu {

/// Gives `visit(T())` for the `T` that is `type`, which must be one of the types of `math::Reduce`.
template <class Visit>
auto with_compute_type(DataType type, const Visit& visit) {
  switch (type) {
    case DataType::float32: return visit(float{});
    case DataType::float64: return visit(double{});
    case DataType::int32: return visit(std::int32_t{});
    case DataType::int64: return visit(std::int64_t{});
    case DataType::uint64: return visit(std::uint64_t{});
    default: fail<UnsupportedError>("kernels do not compute in {}", type);
  }
}

}  // namespace supple::cpu
