#pragma once

#include <cstdint>

namespace supple {

/// The type of a tensor's elements. The numbers are those of ONNX's `TensorProto.DataType`.
enum class DataType : std::uint8_t {
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
};

enum class TypeKind : std::uint8_t { boolean, signed_integer, unsigned_integer, floating };

struct TypeInfo {
  DataType type;
  TypeKind kind;
  int size;          ///< Of one element, in bytes.
  const char* name;  ///< As NumPy spells it.
};

inline constexpr TypeInfo data_types[] = {
    {DataType::float32, TypeKind::floating, 4, "float32"},
    {DataType::int64, TypeKind::signed_integer, 8, "int64"},
    {DataType::int32, TypeKind::signed_integer, 4, "int32"},
    {DataType::boolean, TypeKind::boolean, 1, "bool"},
    {DataType::float16, TypeKind::floating, 2, "float16"},
    {DataType::bfloat16, TypeKind::floating, 2, "bfloat16"},
    {DataType::float64, TypeKind::floating, 8, "float64"},
    {DataType::int8, TypeKind::signed_integer, 1, "int8"},
    {DataType::int16, TypeKind::signed_integer, 2, "int16"},
    {DataType::uint8, TypeKind::unsigned_integer, 1, "uint8"},
    {DataType::uint16, TypeKind::unsigned_integer, 2, "uint16"},
    {DataType::uint32, TypeKind::unsigned_integer, 4, "uint32"},
    {DataType::uint64, TypeKind::unsigned_integer, 8, "uint64"},
};

/// The entry for the type with this number in ONNX, or null.
constexpr const TypeInfo* find_type(std::int64_t number) {
  for (const TypeInfo& info : data_types) {
    if (static_cast<std::int64_t>(info.type) == number) return &info;
  }
  return nullptr;
}

constexpr const TypeInfo& info_of(DataType type) {
  int index = 0;
  while (data_types[index].type != type &&
         index + 1 < static_cast<int>(sizeof data_types / sizeof *data_types))
    ++index;
  return data_types[index];
}

constexpr int size_of(DataType type) { return info_of(type).size; }
constexpr const char* name_of(DataType type) { return info_of(type).name; }
constexpr bool is_float(DataType type) { return info_of(type).kind == TypeKind::floating; }
constexpr bool is_half(DataType type) { return type == DataType::float16 || type == DataType::bfloat16; }
constexpr bool is_signed_integer(DataType type) { return info_of(type).kind == TypeKind::signed_integer; }
constexpr bool is_unsigned_integer(DataType type) { return info_of(type).kind == TypeKind::unsigned_integer; }
constexpr bool is_integer(DataType type) { return is_signed_integer(type) || is_unsigned_integer(type); }

/// The bits of a 16-bit float.
struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

namespace detail {
constexpr DataType type_of(const float*) { return DataType::float32; }
constexpr DataType type_of(const double*) { return DataType::float64; }
constexpr DataType type_of(const Float16*) { return DataType::float16; }
constexpr DataType type_of(const BFloat16*) { return DataType::bfloat16; }
constexpr DataType type_of(const bool*) { return DataType::boolean; }
constexpr DataType type_of(const std::int8_t*) { return DataType::int8; }
constexpr DataType type_of(const std::int16_t*) { return DataType::int16; }
constexpr DataType type_of(const std::int32_t*) { return DataType::int32; }
constexpr DataType type_of(const std::int64_t*) { return DataType::int64; }
constexpr DataType type_of(const std::uint8_t*) { return DataType::uint8; }
constexpr DataType type_of(const std::uint16_t*) { return DataType::uint16; }
constexpr DataType type_of(const std::uint32_t*) { return DataType::uint32; }
constexpr DataType type_of(const std::uint64_t*) { return DataType::uint64; }
}  // namespace detail

/// The `DataType` of the C++ type `T`.
template <class T>
inline constexpr DataType data_type_of = detail::type_of(static_cast<const T*>(nullptr));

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

}  // namespace supple
