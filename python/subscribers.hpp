#pragma once

#include <supple/model.hpp>

#include "arrays.hpp"

namespace supple::python {

/// Adds `trace`, `profile`, `dump` and `watch`, and what they return.
void bind_subscribers(nb::module_& module, nb::class_<Model>& model);

}  // namespace supple::python
