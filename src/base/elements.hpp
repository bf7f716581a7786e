#pragma once

#include <cstdint>

#include <supple/data_type.hpp>

namespace supple {

/// Calls `visitor` with a value of the C++ type that holds elements of `type`.
template <class Visitor>
auto visit_type(DataType type, const Visitor& visitor) {
  switch (type) {
    case DataType::float32: break;
    case DataType::float64: return visitor(double{});
    case DataType::float16: return visitor(Float16{});
    case DataType::bfloat16: return visitor(BFloat16{});
    case DataType::boolean: return visitor(bool{});
    case DataType::int8: return visitor(std::int8_t{});
    case DataType::int16: return visitor(std::int16_t{});
    case DataType::int32: return visitor(std::int32_t{});
    case DataType::int64: return visitor(std::int64_t{});
    case DataType::uint8: return visitor(std::uint8_t{});
    case DataType::uint16: return visitor(std::uint16_t{});
    case DataType::uint32: return visitor(std::uint32_t{});
    case DataType::uint64: return visitor(std::uint64_t{});
  }
  return visitor(float{});
}

/// An element of an integer or boolean array. A uint64 that does not fit becomes the highest int64.
std::int64_t integer_at(const void* data, DataType type, std::int64_t index);

}  // namespace supple
