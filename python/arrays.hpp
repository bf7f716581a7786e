#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include <supple/tensor.hpp>

namespace supple::python {

namespace nb = nanobind;

/// Must come before the others.
void import_numpy();

bool is_array(nb::handle value);

/// A view of a NumPy array. If that is strided, unaligned or byte-swapped, `array` is first replaced by a
/// copy.
Tensor view_array(nb::object& array, std::string_view name);

/// A view of an array that an output is to be written into.
Tensor view_buffer(nb::handle array, std::string_view name);

enum class Access : std::uint8_t { writable, read_only };

/// An array that shares the tensor's memory and keeps it alive.
nb::object to_array(const Tensor& tensor, Access access = Access::writable);

nb::object to_dtype(DataType type);

}  // namespace supple::python
