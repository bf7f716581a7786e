#include "gpu.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include <supple/devices.hpp>
#include <supple/error.hpp>

#include "values.hpp"

namespace supple::python {
namespace {

using namespace nb::literals;
using Exchanged = nb::ndarray<nb::ro>;

struct GpuTensor {
  Tensor tensor;
};

constexpr DataType exchanged_types[] = {
    DataType::float32, DataType::float16, DataType::bfloat16, DataType::float64, DataType::boolean,
    DataType::int64,   DataType::int32,   DataType::int16,    DataType::int8,    DataType::uint64,
    DataType::uint32,  DataType::uint16,  DataType::uint8};

nb::dlpack::dtype to_dlpack(DataType type) {
  using enum nb::dlpack::dtype_code;
  if (!std::ranges::contains(exchanged_types, type))
    throw nb::buffer_error((std::string(supple::name_of(type)) + " does not pass through DLPack").c_str());
  const auto code = type == DataType::bfloat16 ? Bfloat
                    : is_float(type)           ? Float
                    : is_signed_integer(type)  ? Int
                    : is_integer(type)         ? UInt
                                               : Bool;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

/// Its elements are complete, so the consumer's stream has nothing to wait for.
nb::object export_tensor(nb::pointer_and_handle<GpuTensor> self, const nb::kwargs& /*options*/) {
  const Tensor& tensor = self.p->tensor;
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::cast(nb::ndarray<>(tensor.data(), shape.size(), shape.data(), self.h, nullptr,
                                to_dlpack(tensor.type()), nb::device::cuda::value, tensor.gpu()));
}

bool is_dense(const Exchanged& given) {
  std::int64_t expected = 1;
  for (std::size_t axis = given.ndim(); axis-- > 0;
       expected *= static_cast<std::int64_t>(given.shape(axis))) {
    if (given.shape(axis) > 1 && given.stride(axis) != expected) return given.size() == 0;
  }
  return true;
}

/// By way of the host, where NumPy does the striding.
Tensor made_dense(const Exchanged& given, const Tensor& view, void* stream) {
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  std::vector<std::int64_t> strides;
  for (std::size_t axis = 0; axis < given.ndim(); ++axis) {
    strides.push_back(given.stride(axis) * size_of(view.type()));
    (strides.back() < 0 ? lowest : highest) += strides.back() * (view.shape()[axis] - 1);
  }
  const Tensor span(DataType::uint8, {highest - lowest + size_of(view.type())},
                    static_cast<std::byte*>(view.data()) + lowest, nullptr, view.gpu());
  nb::object array = helper("numpy", "ndarray")(view.shape(), to_dtype(view.type()),
                                                to_array(to_device(span, "cpu", stream)), -lowest, strides);
  return to_device(view_array(array, "a strided tensor"), device_of(view));
}

/// DLPack's table of C functions, as far as it is used. They take a tenth of the time of `__dlpack__`.
struct ExchangeApi {
  struct Managed {
    std::uint32_t version[2];
    void* manager;
    void (*release)(Managed*);
  };
  std::uint32_t major_version, minor_version;
  const void* older;
  const void* allocate;
  int (*from_object)(PyObject*, Managed**);
  const void* to_object;
  const void* borrow_from_object;
  int (*current_stream)(int device_type, std::int32_t device, void** stream);
};

bool is_on_gpu(int kind) {
  return kind == nb::device::cuda::value || kind == nb::device::cuda_managed::value;
}

/// Gives nothing unless the type itself has that table, and its library is working on `stream`.
std::optional<Exchanged> exchange_quickly(nb::handle value, void* stream) {
  PyObject* members = Py_TYPE(value.ptr())->tp_dict;
  PyObject* table = members != nullptr ? PyDict_GetItemString(members, "__dlpack_c_exchange_api__") : nullptr;
  if (PyCapsule_IsValid(table, "dlpack_exchange_api") == 0) return std::nullopt;
  const auto& api = *static_cast<const ExchangeApi*>(PyCapsule_GetPointer(table, "dlpack_exchange_api"));
  const nb::error_scope failures_are_left_to_the_slow_way;
  ExchangeApi::Managed* managed = nullptr;
  if (api.major_version != 1 || api.from_object(value.ptr(), &managed) != 0) return std::nullopt;
  Exchanged given;
  if (!nb::try_cast(nb::capsule(managed, "dltensor_versioned"), given)) {
    if (managed->release != nullptr) managed->release(managed);
    return std::nullopt;
  }
  void* current = nullptr;
  const bool is_in_order = is_on_gpu(given.device_type()) &&
                           api.current_stream(given.device_type(), given.device_id(), &current) == 0 &&
                           current == stream;
  return is_in_order ? std::optional(given) : std::nullopt;
}

/// Gives nothing unless `value` is on a GPU. Its producer then comes before `stream`.
std::optional<Exchanged> exchange(nb::handle value, const std::string& quoted, void* stream) {
  if (auto given = exchange_quickly(value, stream)) return given;
  if (!nb::hasattr(value, "__dlpack_device__") ||
      !is_on_gpu(nb::cast<int>(nb::int_(value.attr("__dlpack_device__")()[0])))) {
    return std::nullopt;
  }
  constexpr std::uintptr_t default_stream = 1;  // As DLPack numbers it.
  try {
    return nb::cast<Exchanged>(value.attr("__dlpack__")(
        "stream"_a = std::max(reinterpret_cast<std::uintptr_t>(stream), default_stream)));
  } catch (const std::exception& error) {
    throw InputError(quoted + " cannot be read through DLPack: " + error.what());
  }
}

/// A view of whatever `value` is; it is replaced by the array that holds the view's elements, if need be.
Tensor view_anywhere(nb::object& value) {
  const Tensor on_gpu = view_gpu_tensor(value, "the tensor");
  return on_gpu ? on_gpu : view_array(value = helper("numpy", "asarray")(value), "the tensor");
}

/// Memory that the caller vouches for, with elements of the type that the array `like` has.
nb::object view_memory(std::uintptr_t address, nb::object like, const std::vector<std::int64_t>& shape,
                       std::optional<int> gpu) {
  const DataType type = view_anywhere(like).type();
  if (holds_handles(type)) throw InputError("raw memory can hold only numbers");
  void* data = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  const Tensor view(type, {shape.begin(), shape.end()}, data, nullptr, gpu.value_or(Tensor::host));
  if (data == nullptr && view.size() > 0) throw InputError("a tensor with elements cannot lie at address 0");
  return to_python(view);
}

}  // namespace

void* stream_handle(nb::handle stream) {
  if (stream.is_none()) return nullptr;
  const nb::object number = nb::hasattr(stream, "__cuda_stream__")
                                ? nb::object(stream.attr("__cuda_stream__")()[1])
                                : nb::getattr(stream, "cuda_stream", stream);
  std::uintptr_t handle = 0;
  if (!nb::try_cast(number, handle))
    throw InputError("stream must be a CUDA stream, or its handle as an int");
  return reinterpret_cast<void*>(handle);  // NOLINT(performance-no-int-to-ptr)
}

Tensor view_gpu_tensor(nb::handle value, std::string_view name, void* stream, bool written) {
  if (nb::isinstance<GpuTensor>(value)) return nb::cast<const GpuTensor&>(value).tensor;
  if (is_array(value)) return {};
  const std::string quoted = '"' + std::string(name) + '"';
  std::optional<Exchanged> exchanged = exchange(value, quoted, stream);
  if (!exchanged) return {};
  const auto given = std::make_shared<Exchanged>(*std::move(exchanged));
  const auto* type = std::ranges::find(exchanged_types, given->dtype(), to_dlpack);
  if (type == std::end(exchanged_types)) throw InputError(quoted + " has a type that no model takes");
  Tensor view(*type, {given->shape_ptr(), given->shape_ptr() + given->ndim()},
              const_cast<void*>(given->data()), given, given->device_id());
  if (is_dense(*given)) return view;
  if (written) throw InputError("into: " + quoted + " must be contiguous");
  return made_dense(*given, view, stream);
}

nb::object to_python(const Tensor& tensor, Access access) {
  return tensor.is_on_host() ? to_array(tensor, access) : nb::cast(GpuTensor{tensor});
}

void bind_gpu_tensor(nb::module_& module) {
  nb::class_<GpuTensor>(module, "GpuTensor")
      .def_prop_ro("dtype", [](const GpuTensor& self) { return to_dtype(self.tensor.type()); })
      .def_prop_ro("shape", [](const GpuTensor& self) { return nb::tuple(nb::cast(self.tensor.shape())); })
      .def_prop_ro("device", [](const GpuTensor& self) { return device_of(self.tensor); })
      .def("numpy",
           [](const GpuTensor& self) {
             return to_array(without_gil([&] { return to_device(self.tensor, "cpu"); }));
           })
      .def_prop_ro("_address",
                   [](const GpuTensor& self) { return reinterpret_cast<std::uintptr_t>(self.tensor.data()); })
      .def("_assign",
           [](const GpuTensor& self, nb::object value) {
             const Tensor source = view_anywhere(value);
             without_gil([&] { copy(source, self.tensor); });
           })
      .def("__dlpack__", export_tensor)
      .def("__dlpack_device__",
           [](const GpuTensor& self) {
             return nb::make_tuple(int{nb::device::cuda::value}, self.tensor.gpu());
           })
      .def("__repr__", [](nb::handle self) {
        return nb::str("GpuTensor(dtype={0.dtype}, shape={0.shape}, device={0.device!r})").format(self);
      });
  module.def(
      "to_device",
      [](nb::object value, const std::string& device) {
        const Tensor tensor = view_anywhere(value);
        return to_python(without_gil([&] { return to_device(tensor, device); }));
      },
      "tensor"_a, "device"_a);
  module.def("_view_memory", view_memory, "address"_a, "like"_a, "shape"_a, "gpu"_a.none());
  module.def("_view_gpu_tensor", [](nb::handle value) {
    const Tensor tensor = view_gpu_tensor(value, "the tensor");
    return tensor ? to_python(tensor) : nb::none();
  });
}

}  // namespace supple::python
