#include "base/elements.hpp"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include <supple/half.hpp>

#include "base/error.hpp"

namespace supple {

std::int64_t integer_at(const void* data, DataType type, std::int64_t index) {
  require<RunError>(!holds_handles(type), "integers are needed, not {}", type);
  return visit_type(type, [&]<class T>(T) -> std::int64_t {
    if constexpr (std::is_same_v<T, bool>) {
      return static_cast<const std::uint8_t*>(data)[index] != 0 ? 1 : 0;
    } else if constexpr (std::is_same_v<T, std::uint64_t>) {
      return static_cast<std::int64_t>(std::min<T>(static_cast<const T*>(data)[index], INT64_MAX));
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<const T*>(data)[index];
    } else {
      fail<RunError>("integers are needed, not {}", type);
    }
  });
}

double number_at(const void* data, DataType type, std::int64_t index) {
  const std::byte* bytes = static_cast<const std::byte*>(data) + index * size_of(type);
  return visit_type(type, [&]<class T>(T element) -> double {
    if constexpr (std::is_same_v<T, bool>) return *bytes != std::byte{0} ? 1 : 0;
    std::memcpy(&element, bytes, sizeof element);
    if constexpr (std::is_class_v<T>) {
      return widen(element);
    } else {
      return static_cast<double>(element);
    }
  });
}

}  // namespace supple
