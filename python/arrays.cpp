// NumPy's own C API is several times quicker than a buffer or DLPack exchange, which shows on small models.

#include "arrays.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <nanobind/stl/string_view.h>
#include <numpy/arrayobject.h>

#include <string>

#include <supple/error.hpp>
#include <supple/objects.hpp>

namespace supple::python {
namespace {

using Owner = std::shared_ptr<const void>;

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

PyArrayObject* as_array(nb::handle value) { return reinterpret_cast<PyArrayObject*>(value.ptr()); }

bool is_from_ml_dtypes(DataType type) { return type == DataType::bfloat16 || is_narrow(type); }

DataType type_of(PyArrayObject* array, std::string_view name) {
  PyArray_Descr* dtype = PyArray_DESCR(array);
  if (PyTypeNum_ISUSERDEF(dtype->type_num)) {
    const std::string_view type_name = dtype->typeobj->tp_name;
    for (const TypeInfo& info : data_types) {
      if (is_from_ml_dtypes(info.type) && type_name.substr(type_name.rfind('.') + 1) == info.name)
        return info.type;
    }
  } else {
    for (const TypeInfo& info : data_types) {
      const bool same_kind =
          info.kind <= TypeKind::floating && "biuf"[static_cast<int>(info.kind)] == dtype->kind;
      if (same_kind && info.size == PyArray_ITEMSIZE(array)) return info.type;
    }
  }
  throw InputError('"' + std::string(name) + "\" has type " +
                   nb::str(nb::handle(reinterpret_cast<PyObject*>(dtype))).c_str() +
                   ", which no model takes");
}

Tensor view(PyArrayObject* array, std::string_view name) {
  const npy_intp* sizes = PyArray_DIMS(array);
  return {type_of(array, name), {sizes, sizes + PyArray_NDIM(array)}, PyArray_DATA(array)};
}

Tensor read_strings(nb::handle array, std::string_view name) {
  const nb::object objects = checked(PyArray_FromAny(array.ptr(), PyArray_DescrFromType(NPY_OBJECT), 0, 0,
                                                     NPY_ARRAY_CARRAY_RO | NPY_ARRAY_FORCECAST, nullptr));
  PyArrayObject* dense = as_array(objects);
  std::vector<std::string> strings;
  strings.reserve(PyArray_SIZE(dense));
  for (PyObject* element : std::span(static_cast<PyObject**>(PyArray_DATA(dense)), PyArray_SIZE(dense))) {
    std::optional<std::string> text = element != nullptr ? bytes_of(element) : std::nullopt;
    if (!text) {
      throw InputError('"' + std::string(name) + "\" holds an object of type " +
                       (element != nullptr ? Py_TYPE(element)->tp_name : "None") + " that is not text");
    }
    strings.push_back(*std::move(text));
  }
  return make_strings(strings, {PyArray_DIMS(dense), PyArray_DIMS(dense) + PyArray_NDIM(dense)});
}

nb::object to_string_array(const Tensor& tensor, Access access) {
  nb::object array =
      checked(PyArray_SimpleNew(static_cast<int>(tensor.shape().size()), tensor.shape().data(), NPY_OBJECT));
  auto* next = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (const String text : tensor.values<String>()) *next++ = to_str(text).release().ptr();
  if (access == Access::read_only) PyArray_CLEARFLAGS(as_array(array), NPY_ARRAY_WRITEABLE);
  return array;
}

nb::object from_container(const Tensor& container, Access access) {
  nb::list items;
  for (const Tensor& item : items_of(container)) items.append(to_array(item, access));
  if (container.type() == DataType::sequence) return items;
  if (container.type() == DataType::optional) return items.size() > 0 ? nb::object(items[0]) : nb::none();
  const nb::object values = checked(PyArray_ToList(as_array(items[1])));
  nb::dict map;
  for (std::size_t index = 0; const nb::handle key : checked(PyArray_ToList(as_array(items[0]))))
    map[key] = values[index++];
  return map;
}

int type_number(DataType type) {
  switch (type) {
    case DataType::float16: return NPY_FLOAT16;
    case DataType::float32: return NPY_FLOAT32;
    case DataType::float64: return NPY_FLOAT64;
    case DataType::boolean: return NPY_BOOL;
    case DataType::int8: return NPY_INT8;
    case DataType::int16: return NPY_INT16;
    case DataType::int32: return NPY_INT32;
    case DataType::int64: return NPY_INT64;
    case DataType::uint8: return NPY_UINT8;
    case DataType::uint16: return NPY_UINT16;
    case DataType::uint32: return NPY_UINT32;
    case DataType::uint64: return NPY_UINT64;
    default: return NPY_OBJECT;
  }
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

bool is_array(nb::handle value) { return PyArray_Check(value.ptr()) != 0; }

nb::str to_str(std::string_view text) {
  return nb::steal<nb::str>(
      checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape"))
          .release());
}

std::optional<std::string> bytes_of(nb::handle text) {
  if (std::string_view view; nb::try_cast(text, view)) return std::string(view);
  const nb::object bytes = nb::isinstance<nb::str>(text)
                               ? nb::steal(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"))
                               : nb::borrow(text);
  PyErr_Clear();
  if (!bytes.is_valid() || !nb::isinstance<nb::bytes>(bytes)) return std::nullopt;
  return std::string(PyBytes_AsString(bytes.ptr()), PyBytes_Size(bytes.ptr()));
}

Tensor view_array(nb::object& array, std::string_view name) {
  if (std::string_view("OUST").find(PyArray_DESCR(as_array(array))->kind) != std::string_view::npos)
    return read_strings(array, name);
  if (!PyArray_ISCARRAY_RO(as_array(array))) {
    array = checked(PyArray_CheckFromAny(array.ptr(), nullptr, 0, 0,
                                         NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED, nullptr));
  }
  return view(as_array(array), name);
}

Tensor view_buffer(nb::handle array, std::string_view name) {
  if (!is_array(array) || !PyArray_ISCARRAY(as_array(array))) {
    throw InputError("into: \"" + std::string(name) + "\" must be a writable, C-contiguous NumPy array");
  }
  return view(as_array(array), name);
}

nb::object to_dtype(DataType type) {
  if (is_from_ml_dtypes(type)) return nb::module_::import_("supple._inputs").attr("ml_dtype")(name_of(type));
  return checked(reinterpret_cast<PyObject*>(PyArray_DescrFromType(type_number(type))));
}

nb::object to_array(const Tensor& tensor, Access access) {
  if (!tensor) return nb::none();
  if (is_container(tensor.type())) return from_container(tensor, access);
  const bool is_empty = tensor.size() == 0;
  std::int64_t span = size_of(tensor.type());
  for (const std::int64_t size : tensor.shape()) {
    if (size > 0 && __builtin_mul_overflow(span, size, &span))
      throw RunError("an empty tensor has axes too long for NumPy");
  }
  if (tensor.type() == DataType::string) return to_string_array(tensor, access);
  auto* dtype = reinterpret_cast<PyArray_Descr*>(to_dtype(tensor.type()).release().ptr());
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, dtype, static_cast<int>(tensor.shape().size()), tensor.shape().data(), nullptr,
      is_empty ? nullptr : tensor.data(), is_empty ? 0 : NPY_ARRAY_CARRAY, nullptr));
  if (access == Access::read_only) PyArray_CLEARFLAGS(as_array(array), NPY_ARRAY_WRITEABLE);
  if (is_empty) return array;
  nb::capsule owner(new Owner(tensor.owner()), [](void* held) noexcept { delete static_cast<Owner*>(held); });
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

}  // namespace supple::python
