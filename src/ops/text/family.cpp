#include "ops/families.hpp"

namespace supple::ops {

void add_text(Registry& /*ops*/) {}

}  // namespace supple::ops
