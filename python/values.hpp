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
  Tensor view(nb::handle array, const std::string& name);
  /// Python's own numbers, lists and dicts take the declared `types`.
  Tensor convert(nb::handle value, const std::string& name, std::span<const DataType> types);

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
