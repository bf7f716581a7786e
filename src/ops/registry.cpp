#include "ops/registry.hpp"

#include "ops/families.hpp"

namespace supple::ops {

const Registry& standard_operators() {
  static const Registry registry = [] {
    Registry ops;
    add_control_flow(ops);
    return ops;
  }();
  return registry;
}

}  // namespace supple::ops
