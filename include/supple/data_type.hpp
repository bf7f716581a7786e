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
  string = 8,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
  float8_e4m3fn = 17,
  float8_e4m3fnuz = 18,
  float8_e5m2 = 19,
  float8_e5m2fnuz = 20,
  uint4 = 21,
  int4 = 22,
  float4_e2m1fn = 23,
  float8_e8m0fnu = 24,
  uint2 = 25,
  int2 = 26,
  float6_e2m3fn = 27,
  float6_e3m2fn = 28,
  // Containers, whose elements are tensors: see <supple/objects.hpp>. ONNX has no numbers for them.
  sequence = 253,
  map = 254,
  optional = 255,
};

/// Only the first four are computed with. A narrow type is moved and converted; each element has a byte of
/// its own, whose low bits it fills. An element of the last two is a handle on something that lies elsewhere.
enum class TypeKind : std::uint8_t {
  boolean,
  signed_integer,
  unsigned_integer,
  floating,
  narrow_signed,
  narrow_unsigned,
  narrow_float,
  string,
  container,
};

struct TypeInfo {
  DataType type;
  TypeKind kind;
  int size;             ///< Of one element, in bytes.
  const char* name;     ///< As NumPy and ml_dtypes spell it.
  int bits = 8 * size;  ///< Of one element in an ONNX file.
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
    {DataType::float8_e4m3fn, TypeKind::narrow_float, 1, "float8_e4m3fn"},
    {DataType::float8_e4m3fnuz, TypeKind::narrow_float, 1, "float8_e4m3fnuz"},
    {DataType::float8_e5m2, TypeKind::narrow_float, 1, "float8_e5m2"},
    {DataType::float8_e5m2fnuz, TypeKind::narrow_float, 1, "float8_e5m2fnuz"},
    {DataType::uint4, TypeKind::narrow_unsigned, 1, "uint4", 4},
    {DataType::int4, TypeKind::narrow_signed, 1, "int4", 4},
    {DataType::float4_e2m1fn, TypeKind::narrow_float, 1, "float4_e2m1fn", 4},
    {DataType::float8_e8m0fnu, TypeKind::narrow_float, 1, "float8_e8m0fnu"},
    {DataType::uint2, TypeKind::narrow_unsigned, 1, "uint2", 2},
    {DataType::int2, TypeKind::narrow_signed, 1, "int2", 2},
    {DataType::float6_e2m3fn, TypeKind::narrow_float, 1, "float6_e2m3fn", 6},
    {DataType::float6_e3m2fn, TypeKind::narrow_float, 1, "float6_e3m2fn", 6},
    {DataType::string, TypeKind::string, 8, "string"},
    {DataType::sequence, TypeKind::container, 8, "sequence"},
    {DataType::map, TypeKind::container, 8, "map"},
    {DataType::optional, TypeKind::container, 8, "optional"},
};

/// The entry for the type with this number in ONNX, or null.
constexpr const TypeInfo* find_type(std::int64_t number) {
  for (const TypeInfo& info : data_types) {
    if (static_cast<std::int64_t>(info.type) == number && info.kind != TypeKind::container) return &info;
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
/// Integers and booleans: what may be a size, an index or a condition.
constexpr bool is_integral(DataType type) { return is_integer(type) || type == DataType::boolean; }
constexpr bool is_narrow_float(DataType type) { return info_of(type).kind == TypeKind::narrow_float; }
constexpr bool is_narrow_integer(DataType type) {
  return info_of(type).kind == TypeKind::narrow_signed || info_of(type).kind == TypeKind::narrow_unsigned;
}
constexpr bool is_narrow(DataType type) { return is_narrow_float(type) || is_narrow_integer(type); }
constexpr bool is_container(DataType type) { return info_of(type).kind == TypeKind::container; }
constexpr bool holds_handles(DataType type) { return type == DataType::string || is_container(type); }

/// The bits of a 16-bit float.
struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

/// The bits of an element of a narrow type.
template <DataType type>
struct Narrow {
  std::uint8_t bits;
};

class String;

namespace detail {
template <DataType type>
constexpr DataType type_of(const Narrow<type>*) {
  return type;
}
constexpr DataType type_of(const String*) { return DataType::string; }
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

/// Calls `visitor` with a value of the C++ type that holds elements of `type`. For handles, that is an
/// integer of their size.
template <class Visitor>
constexpr auto visit_type(DataType type, const Visitor& visitor) {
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
    case DataType::float8_e4m3fn: return visitor(Narrow<DataType::float8_e4m3fn>{});
    case DataType::float8_e4m3fnuz: return visitor(Narrow<DataType::float8_e4m3fnuz>{});
    case DataType::float8_e5m2: return visitor(Narrow<DataType::float8_e5m2>{});
    case DataType::float8_e5m2fnuz: return visitor(Narrow<DataType::float8_e5m2fnuz>{});
    case DataType::uint4: return visitor(Narrow<DataType::uint4>{});
    case DataType::int4: return visitor(Narrow<DataType::int4>{});
    case DataType::float4_e2m1fn: return visitor(Narrow<DataType::float4_e2m1fn>{});
    case DataType::float8_e8m0fnu: return visitor(Narrow<DataType::float8_e8m0fnu>{});
    case DataType::uint2: return visitor(Narrow<DataType::uint2>{});
    case DataType::int2: return visitor(Narrow<DataType::int2>{});
    case DataType::float6_e2m3fn: return visitor(Narrow<DataType::float6_e2m3fn>{});
    case DataType::float6_e3m2fn: return visitor(Narrow<DataType::float6_e3m2fn>{});
    case DataType::string:
    case DataType::sequence:
    case DataType::map:
    case DataType::optional:
    case DataType::uint64: return visitor(std::uint64_t{});
  }
  return visitor(float{});
}

}  // namespace supple
