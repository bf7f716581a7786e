#include "ops/microsoft/family.hpp"

namespace supple::ops {

void add_microsoft_operators(Registry& ops) {
  microsoft::add_attention(ops);
  microsoft::add_fusions(ops);
  microsoft::add_group_query_attention(ops);
  microsoft::add_normalization(ops);
}

}  // namespace supple::ops
