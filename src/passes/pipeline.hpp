#pragma once

#include "ir/module.hpp"

namespace supple::passes {

/// Folds, simplifies and fuses the module's graph, which has no dead code. May add guards.
void optimize(ir::Module& module);

/// Removes the nodes that nothing needs, which even an unoptimised graph must not run.
void remove_dead_code(ir::Module& module);

}  // namespace supple::passes
