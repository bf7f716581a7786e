#pragma once

#include "ops/common.hpp"
#include "ops/host.hpp"

namespace supple::ops {

/// Where two tensors of strings, which broadcast, are equal.
ir::Value equal_strings(ir::Value a, ir::Value b);

/// Numbers as strings, or strings as numbers of a type that converts to `type` with no further loss.
ir::Value convert_text(ir::Value x, DataType type);

/// Inside a host function: converts between two of string, float32, float64, int64 and uint64.
void convert_on_host(const Tensor& source, const Tensor& target);

Expansion tf_idf_operator(Attributes& attributes);
void add_splitting(Registry& ops);

}  // namespace supple::ops
