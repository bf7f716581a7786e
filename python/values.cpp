#include "values.hpp"

#include <nanobind/stl/string_view.h>

#include <supple/error.hpp>

namespace supple::python {

nb::str to_str(std::string_view text) {
  PyObject* result =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  if (result == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(result);
}

std::string name_of(nb::handle key) {
  if (std::string_view name; nb::try_cast(key, name)) return std::string(name);
  if (!nb::isinstance<nb::str>(key))
    throw InputError(std::string("a name must be a str, not ") + nb::repr(key).c_str());
  const auto bytes = nb::cast<nb::bytes>(key.attr("encode")("utf-8", "surrogateescape"));
  return {bytes.c_str(), bytes.size()};
}

nb::dict as_dict(nb::handle mapping) {
  if (nb::isinstance<nb::dict>(mapping)) return nb::borrow<nb::dict>(mapping);
  return nb::borrow<nb::dict>(helper("supple._inputs", "as_dict")(mapping));
}

Feeds::Feeds(const Model& model, nb::handle mapping, void* stream) {
  const nb::dict feeds = as_dict(mapping);
  tensors.reserve(feeds.size());
  arrays_.reserve(feeds.size());
  for (const auto [key, value] : feeds) {
    std::string name = name_of(key);
    nb::object& array = arrays_.emplace_back(nb::borrow(value));
    Tensor tensor;
    if (!is_array(array)) {
      tensor = view_gpu_tensor(array, name, stream);
      if (!tensor) array = helper("supple._inputs", "as_array")(model, key, value);
    }
    if (!tensor) tensor = view_array(array, name);
    tensors.push_back({std::move(name), std::move(tensor)});
  }
}

}  // namespace supple::python
