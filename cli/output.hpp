#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace supple::cli {

using Json = nlohmann::ordered_json;

inline void print(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

/// A name from a model, with whatever a terminal would act on escaped.
inline std::string printable(std::string_view name) {
  const std::string quoted = fmt::format("{:?}", name);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace supple::cli
