#include "ops/families.hpp"

namespace supple::ops {

void add_microsoft_operators(Registry& /*ops*/) {}

}  // namespace supple::ops
