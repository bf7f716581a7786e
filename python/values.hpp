#pragma once

#include <supple/model.hpp>

#include "arrays.hpp"

namespace supple::python {

/// A function of one of the package's Python modules.
inline nb::object helper(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

/// Carries a Python exception through the library as it is, where a `std::exception` would become a
/// `RunError`.
struct Interruption {
  std::exception_ptr error;
};

/// Tensors that view Python's values, which this keeps alive.
class Feeds {
 public:
  Feeds(const Model& model, nb::handle mapping);

  NamedTensors tensors;

 private:
  std::vector<nb::object> arrays_;
};

std::string name_of(nb::handle key);
nb::dict as_dict(nb::handle mapping);

template <class Class, class Close>
void support_with(Class& type, Close close) {
  type.def("__enter__", [](nb::handle self) { return nb::borrow(self); });
  type.def("__exit__", [close](typename Class::Type& self, const nb::args& /*error*/) { close(self); });
}

}  // namespace supple::python
