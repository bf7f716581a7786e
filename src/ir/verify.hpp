#pragma once

#include "ir/module.hpp"

namespace supple::ir {

/// Checks what ir/operations.hpp promises of each node, and that each value is made before it is used.
/// A graph that breaks this is a fault of Supple's and not of the model's: it throws `std::logic_error`.
void verify(Module& module);

}  // namespace supple::ir
