#include "passes/pipeline.hpp"

#include "ir/verify.hpp"

namespace supple::passes {

void optimize(ir::Module& module) {
  remove_dead_code(module);
  ir::verify(module);
}

}  // namespace supple::passes
