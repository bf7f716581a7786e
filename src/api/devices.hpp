#pragma once

#include <supple/model.hpp>

#include "runtime/device.hpp"

namespace supple::api {

/// The device that the options name. Throws `DeviceError` with the reason if it does not work here.
std::unique_ptr<runtime::Device> make_device(const LoadOptions& options, const Allocator& allocator);

}  // namespace supple::api
