#include "errors.hpp"

#include <utility>

#include <supple/error.hpp>

namespace supple::python {
namespace {

namespace nb = nanobind;

/// The library rewords an error on its way out, so the cause travels beside it.
thread_local PyObject* pending_cause = nullptr;

template <class Type>
nb::handle add_error(nb::module_& module, const char* name, nb::handle base) {
  const nb::handle type = PyErr_NewException((std::string("supple.") + name).c_str(), base.ptr(), nullptr);
  module.attr(name) = type;
  const auto translate = [](const std::exception_ptr& thrown, void* python_type) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Type& error) {
      const std::string_view message = error.what();
      const nb::object text =
          nb::steal(PyUnicode_DecodeUTF8(message.data(), static_cast<Py_ssize_t>(message.size()), "replace"));
      const nb::object raised = nb::handle(static_cast<PyObject*>(python_type))(text);
      const nb::object cause = nb::steal(std::exchange(pending_cause, nullptr));
      if (cause.is_valid() && message.ends_with(summary(cause))) raised.attr("__cause__") = cause;
      PyErr_SetObject(raised.type().ptr(), raised.ptr());
    }
  };
  nb::register_exception_translator(translate, type.ptr());
  return type;
}

}  // namespace

void bind_errors(nb::module_& module) {
  const nb::handle base = add_error<Error>(module, "Error", PyExc_Exception);
  add_error<ModelError>(module, "ModelError", base);
  add_error<UnsupportedError>(module, "UnsupportedError", base);
  add_error<InputError>(module, "InputError", base);
  add_error<RunError>(module, "RunError", base);
  add_error<DeadlineError>(module, "DeadlineError", base);
  add_error<DeviceError>(module, "DeviceError", base);
}

std::string summary(nb::handle exception) {
  return nb::str("{}: {}").format(exception.type().attr("__name__"), exception).c_str();
}

void throw_caused_by(nb::handle exception) {
  Py_XDECREF(std::exchange(pending_cause, exception.inc_ref().ptr()));
  throw RunError(summary(exception));
}

}  // namespace supple::python
