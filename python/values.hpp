#pragma once

#include <supple/model.hpp>

#include "arrays.hpp"
#include "gil.hpp"
#include "gpu.hpp"

namespace supple::python {

/// A function of one of the package's Python modules.
inline nb::object helper(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

/// Tensors that view Python's values, which this keeps alive.
class Feeds {
 public:
  Feeds(const Model& model, nb::handle mapping, void* stream = nullptr);

  NamedTensors tensors;

 private:
  std::vector<nb::object> arrays_;
};

// Text from a file need not be UTF-8. These two keep any bytes, as Python does for the names of files.
nb::str to_str(std::string_view text);
std::string name_of(nb::handle key);

nb::dict as_dict(nb::handle mapping);

template <class Class, class Close>
void support_with(Class& type, Close close) {
  type.def("__enter__", [](nb::handle self) { return nb::borrow(self); });
  type.def("__exit__", [close](typename Class::Type& self, const nb::args& /*error*/) { close(self); });
}

}  // namespace supple::python
