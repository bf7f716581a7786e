#include "ops/families.hpp"

namespace supple::ops {

void add_containers(Registry& /*ops*/) {}

}  // namespace supple::ops
