// NumPy's own C API is several times quicker than a buffer or DLPack exchange, which shows on small models.

#include "arrays.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <string>

#include <supple/error.hpp>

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

Tensor view_array(nb::object& array, std::string_view name) {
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
  if (holds_handles(tensor.type()))
    throw UnsupportedError(std::string("an array of type ") + name_of(tensor.type()));
  const bool is_empty = tensor.size() == 0;
  std::int64_t span = size_of(tensor.type());
  for (const std::int64_t size : tensor.shape()) {
    if (size > 0 && __builtin_mul_overflow(span, size, &span))
      throw RunError("an empty tensor has axes too long for NumPy");
  }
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
