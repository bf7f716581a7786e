#pragma once

#include <supple/model.hpp>

#include "ops/registry.hpp"

namespace supple::api {

/// Supple's operators, with those that the options and their plug-ins add or replace.
ops::Registry gather_operators(const LoadOptions& options);

}  // namespace supple::api
