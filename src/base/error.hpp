#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include <supple/data_type.hpp>
#include <supple/error.hpp>

namespace supple {

/// Throws an error of type `E` with a formatted message.
template <class E, class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::format_string<const Args&...> format,
                                                 const Args&... args) {
  throw E(fmt::vformat(format, fmt::make_format_args(args...)));
}

/// Throws an error of type `E` unless `condition` holds.
template <class E, class... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) fail<E, Args...>(format, args...);
}

/// Inside a handler for `Error`: throws the same type again, with `context` before its message.
[[noreturn]] void rethrow_within(std::string_view context);

/// Sizes as messages show them: "[2, 3]".
std::string to_string(std::span<const std::int64_t> sizes);

/// A name from a model in quotes, with control characters and broken UTF-8 escaped.
std::string quote(std::string_view name);
/// The same without the quotes.
std::string escape(std::string_view name);

}  // namespace supple

template <>
struct fmt::formatter<supple::DataType> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(supple::DataType type, format_context& context) {
    return fmt::format_to(context.out(), "{}", supple::name_of(type));
  }
};
