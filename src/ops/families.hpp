#pragma once

#include "ops/registry.hpp"

namespace supple::ops {

void add_control_flow(Registry& ops);

}  // namespace supple::ops
