#pragma once

#include <cstdint>

#include <supple/data_type.hpp>

namespace supple {

/// An element of an integer or boolean array. A uint64 that does not fit becomes the highest int64.
std::int64_t integer_at(const void* data, DataType type, std::int64_t index);

/// An element of any type. It may be unaligned.
double number_at(const void* data, DataType type, std::int64_t index);

}  // namespace supple
