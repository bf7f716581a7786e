#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>

#include <supple/tensor.hpp>

namespace supple::python {

namespace nb = nanobind;

/// Must come before the others.
void import_numpy();

// Text from a file need not be UTF-8. These two keep any bytes, as Python does for the names of files.
nb::str to_str(std::string_view text);
/// Nothing for what is neither `bytes` nor a `str` that stands for some.
std::optional<std::string> bytes_of(nb::handle text);

bool is_array(nb::handle value);

/// A view of a NumPy array. If that is strided, unaligned or byte-swapped, `array` is first replaced by a
/// copy. Strings are always copied.
Tensor view_array(nb::object& array, std::string_view name);

/// A view of an array that an output is to be written into.
Tensor view_buffer(nb::handle array, std::string_view name);

enum class Access : std::uint8_t { writable, read_only };

/// An array that shares the tensor's memory and keeps it alive. Strings are copied into one of objects; a
/// sequence becomes a list, a map a dict, and a null tensor `None`.
nb::object to_array(const Tensor& tensor, Access access = Access::writable);

nb::object to_dtype(DataType type);

}  // namespace supple::python
