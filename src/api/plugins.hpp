#pragma once

#include <filesystem>

#include <supple/operator.hpp>

namespace supple::api {

struct Plugin {
  std::vector<std::pair<std::string, Operator>> operators;
  std::vector<std::pair<std::string, Condition>> conditions;
};

/// Loads a library for good, since a blocking call may outlive every model. Throws `InputError`.
Plugin load_plugin(const std::filesystem::path& path);

}  // namespace supple::api
