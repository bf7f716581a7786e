#pragma once

// What a file declares of its values.

#include <supple/signature.hpp>

#include "ir/build.hpp"
#include "onnx/proto.hpp"

namespace supple::onnx {

/// Of an input or output of the model. Throws `UnsupportedError` for a type that Supple lacks.
TensorInfo describe(const ValueInfoProto& proto);

ir::Declared declaration_of(const ValueInfoProto& proto);

std::optional<DataType> known_type(int64_t number);

}  // namespace supple::onnx
