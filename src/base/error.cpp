#include "base/error.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace supple {
namespace {

template <class... Types>
void throw_as_first_match(const Error& error, const std::string& message) {
  ((dynamic_cast<const Types*>(&error) != nullptr ? throw Types(message) : void()), ...);
}

}  // namespace

void rethrow_within(std::string_view context) {
  try {
    throw;
  } catch (const Error& error) {
    const std::string message = fmt::format("{}: {}", context, error.what());
    throw_as_first_match<ModelError, UnsupportedError, InputError, RunError, DeadlineError, DeviceError>(
        error, message);
    throw Error(message);
  }
}

std::string to_string(std::span<const std::int64_t> sizes) {
  return fmt::format("[{}]", fmt::join(sizes, ", "));
}

std::string quote(std::string_view name) {
  const auto is_plain = [](char c) { return ' ' <= c && c <= '~' && c != '"' && c != '\\'; };
  return std::ranges::all_of(name, is_plain) ? '"' + std::string(name) + '"' : fmt::format("{:?}", name);
}

std::string escape(std::string_view name) {
  const std::string quoted = quote(name);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace supple

// Clang and GCC mangle this function's name differently, so Clang cannot find it in a libfmt from GCC.
#if defined(__clang__) && FMT_VERSION < 100000
template void fmt::detail::vformat_to(buffer<char>&, string_view, format_args, locale_ref);
#endif
