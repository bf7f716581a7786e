#pragma once

#include "ops/attributes.hpp"

namespace supple::onnx {

/// For a node of an opset before `ops::oldest_opset`. Throws `UnsupportedError` if its operator has changed
/// since, and otherwise accepts the old attributes that mean nothing. Any other is left unread, and so fails
/// the load.
void admit_old_node(std::string_view op_type, ops::Attributes& attributes);

}  // namespace supple::onnx
