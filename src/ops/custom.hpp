#pragma once

#include "base/custom_node.hpp"
#include "ops/registry.hpp"

namespace supple::ops {

/// An operator that the application runs on `device`.
Operator custom_operator(supple::Operator implementation, std::string device);

/// `ai.supple::Condition`, over these functions.
Operator condition_operator(std::map<std::string, Condition> functions);

}  // namespace supple::ops
