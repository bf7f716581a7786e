#pragma once

// Standard operators as parts of others.

#include "ops/common.hpp"

namespace supple::ops::microsoft {

using Settings = std::vector<std::pair<std::string, Attributes::Value>>;

/// The standard operator `name`, with those of a node's attributes that it knows.
Expansion parse_as(std::string_view name, Attributes& attributes);

/// The first `outputs` outputs of the standard operator `name`, as the newest opset defines it.
ir::Values standard(std::string_view name, ir::Values inputs, const Settings& settings, int outputs = 1);

/// Refuses a node that has an input past the first `count`.
void refuse_inputs_from(const Attributes& attributes, int count, const char* names);

/// The settings for the standard Attention. In com.microsoft, a scale of 0 stands for the default.
Settings read_attention_scale(Attributes& attributes);

int64_t read_positive(Attributes& attributes, const char* name);

/// `[batch, positions, heads * features]` as `[batch, heads, positions, features]`.
ir::Value split_heads(ir::Value x, int64_t heads, const char* name);
ir::Value join_heads(ir::Value x);

/// The sum of two terms for the attention scores, either of which may be null.
ir::Value add_terms(ir::Value a, ir::Value b);
/// 0 where `visible` holds, and otherwise `hidden`.
ir::Value as_term(ir::Value visible, double hidden);
/// The input attention_bias as a term; null if it is.
ir::Value bias_term(ir::Value bias, ir::Dim queries, ir::Dim keys);

}  // namespace supple::ops::microsoft
