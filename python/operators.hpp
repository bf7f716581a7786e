#pragma once

#include <supple/model.hpp>

#include "arrays.hpp"

namespace supple::python {

void bind_operator_types(nb::module_& module);

/// Each argument is that of `supple.load`, and may be None. The library only borrows the functions: the
/// result owns them, so that Python's collector sees any cycle through them, and each model and context must
/// hold it.
nb::list add_python_operators(LoadOptions& options, nb::handle operators, nb::handle conditions,
                              nb::handle fallback);

/// Calls `function(name, inputs, outputs)` with copies of a node's tensors. It holds the function only
/// weakly.
std::function<void(const NodeValues&)> to_watcher(nb::handle function);

}  // namespace supple::python
