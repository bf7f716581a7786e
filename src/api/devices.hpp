#pragma once

#include <supple/model.hpp>

#include "runtime/device.hpp"

namespace supple::api {

/// The number of the GPU with this name, or `Tensor::host`. Throws `DeviceError` if it is no device's name.
int parse_gpu(std::string_view name);

/// The device that the options name. Throws `DeviceError` with the reason if it does not work here.
std::unique_ptr<runtime::Device> make_device(const LoadOptions& options, const Allocator& allocator);

}  // namespace supple::api
