#pragma once

#include <nanobind/nanobind.h>

#include <string>

namespace supple::python {

void bind_errors(nanobind::module_& module);

/// "TypeError: the message".
std::string summary(nanobind::handle exception);

/// Throws a `RunError` with the summary of a Python exception, which will be its `__cause__` in Python.
[[noreturn]] void throw_caused_by(nanobind::handle exception);

}  // namespace supple::python
