#include "base/elements.hpp"

#include <algorithm>
#include <type_traits>

#include "base/error.hpp"

namespace supple {

std::int64_t integer_at(const void* data, DataType type, std::int64_t index) {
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

}  // namespace supple
