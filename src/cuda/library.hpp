#pragma once

// All that the rest of Supple knows of the CUDA device, which is a shared library that is loaded on demand.

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "runtime/device.hpp"

namespace supple::cuda {

struct Options {
  int gpu = 0;
  int threads = 1;           ///< For compiling kernels.
  int64_t memory_limit = 0;  ///< 0 means all that the GPU has.
  bool prefetches = true;
  Allocator host_allocator;
  std::function<void(std::string_view)> log;
};

/// Both throw `DeviceError` if there is no GPU to be had.
struct Library {
  std::vector<int> (*usable_gpus)();
  std::unique_ptr<runtime::Device> (*make_device)(const Options& options);
};

inline constexpr const char* library_file = "libsupple_cuda.so";
inline constexpr const char* library_symbol = "supple_cuda_library";

}  // namespace supple::cuda
