#include "ops/families.hpp"

namespace supple::ops {

void add_machine_learning(Registry& /*ops*/) {}

}  // namespace supple::ops
