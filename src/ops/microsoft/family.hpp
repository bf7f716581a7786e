#pragma once

// The operators of the domain com.microsoft, which ONNX Runtime's optimisers write into models. Most put
// their inputs in order for a standard operator, and leave the work to it.

#include "ops/common.hpp"

namespace supple::ops::microsoft {

void add_attention(Registry& ops);
void add_fusions(Registry& ops);
void add_group_query_attention(Registry& ops);
void add_normalization(Registry& ops);

}  // namespace supple::ops::microsoft
