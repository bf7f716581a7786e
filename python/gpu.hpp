#pragma once

// Tensors on a GPU, which pass to and from other libraries through DLPack.

#include "arrays.hpp"

namespace supple::python {

void bind_gpu_tensor(nb::module_& module);

/// The handle of a CUDA stream that is given as an integer or an object; null for `None`.
void* stream_handle(nb::handle stream);

/// A view of a tensor that lies on a GPU, whose producer is made to come before `stream`; null for any other
/// value. Unless it is to be `written`, one that is strided is copied.
Tensor view_gpu_tensor(nb::handle value, std::string_view name, void* stream = nullptr, bool written = false);

/// A NumPy array for a tensor on the host, and otherwise a `GpuTensor`.
nb::object to_python(const Tensor& tensor, Access access = Access::writable);

}  // namespace supple::python
