#include "api/devices.hpp"

#include <dlfcn.h>

#include <charconv>

#include "base/error.hpp"
#include "cpu/device.hpp"
#include "cpu/limits.hpp"
#include "cuda/library.hpp"

namespace supple {
namespace {

constexpr int max_threads = 1024;

/// It lies beside this library, and is never unloaded.
const cuda::Library& cuda_library() {
  static const cuda::Library* const library = [] {
    Dl_info self{};
    dladdr(reinterpret_cast<const void*>(&cuda_library), &self);
    const auto path = std::filesystem::path(self.dli_fname).replace_filename(cuda::library_file);
    require<DeviceError>(exists(path),
                         "this build has no CUDA device: NVIDIA's headers were not found when it was made");
    // Lazily, so that a driver that lacks a function gets as far as telling its version.
    void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle == nullptr) {
      const std::string_view reason = dlerror();  // NOLINT(concurrency-mt-unsafe): it is per thread.
      fail<DeviceError>("{} ({})",
                        reason.starts_with("libcuda.so")
                            ? "NVIDIA's driver is not installed"
                            : "a library of CUDA 13 is missing; pip install \"supple[cuda]\" brings them",
                        reason);
    }
    return static_cast<const cuda::Library*>(dlsym(handle, cuda::library_symbol));
  }();
  return *library;
}

std::string name_gpu(int gpu) { return gpu == Tensor::host ? "cpu" : fmt::format("cuda:{}", gpu); }

std::unique_ptr<runtime::Device> plain_device(int gpu) {
  return api::make_device({.device = name_gpu(gpu), .threads = 1}, Allocator());
}

}  // namespace

int api::parse_gpu(std::string_view name) {
  if (name == "cpu") return Tensor::host;
  if (name == "cuda") return 0;
  constexpr std::string_view prefix = "cuda:";
  int gpu = -1;
  if (!name.starts_with(prefix) ||
      std::from_chars(name.data() + prefix.size(), name.data() + name.size(), gpu).ptr !=
          name.data() + name.size() ||
      gpu < 0) {
    fail<DeviceError>(R"(there is no device {}: the names are "cpu", "cuda" and "cuda:N")", quote(name));
  }
  return gpu;
}

std::unique_ptr<runtime::Device> api::make_device(const LoadOptions& options, const Allocator& allocator) {
  require<InputError>(0 <= options.threads && options.threads <= max_threads,
                      "threads is {}, but must be from 0 to {}", options.threads, max_threads);
  require<InputError>(options.memory_limit >= 0, "memory_limit cannot be {}", options.memory_limit);
  const int threads = options.threads > 0 ? options.threads : available_threads();
  const int gpu = parse_gpu(options.device);
  if (gpu == Tensor::host)
    return std::make_unique<cpu::Device>(threads, allocator, options.prefetch, options.optimize);
  return cuda_library().make_device(
      {gpu, threads, options.memory_limit, options.prefetch, allocator, options.log});
}

std::vector<std::string> devices() {
  std::vector<std::string> names{"cpu"};
  try {
    for (const int gpu : cuda_library().usable_gpus()) names.push_back(name_gpu(gpu));
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): loading a model there gives the reason.
  }
  return names;
}

Limits measure_cpu_limits(int threads) {
  return cpu::measure_limits(threads > 0 ? threads : available_threads());
}

std::string device_of(const Tensor& tensor) { return name_gpu(tensor.gpu()); }

Tensor to_device(const Tensor& tensor, const std::string& device, void* stream) {
  require<InputError>(static_cast<bool>(tensor), "the tensor is null");
  const int gpu = api::parse_gpu(device);
  const auto owner = plain_device(gpu);
  const Memory memory = owner->lend(owner->allocate(tensor.size_in_bytes()));
  Tensor target(tensor.type(), tensor.shape(), memory.get(), memory, gpu);
  copy(tensor, target, stream);
  return target;
}

void copy(const Tensor& source, const Tensor& target, void* stream) {
  require<InputError>(source && target && source.type() == target.type() && source.shape() == target.shape(),
                      "{} {} cannot be copied into {} {}", source.type(), to_string(source.shape()),
                      target.type(), to_string(target.shape()));
  require<InputError>(source.is_on_host() || target.is_on_host() || source.gpu() == target.gpu(),
                      "a tensor cannot go straight from {} to {}", device_of(source), device_of(target));
  const auto device = plain_device(std::max(source.gpu(), target.gpu()));
  const auto own = device->make_stream();
  own->wait_for(stream);
  if (source.gpu() == device->gpu()) {
    own->fetch(target, static_cast<const std::byte*>(source.data()));
  } else {
    own->write(static_cast<std::byte*>(target.data()), source.data(), source.size_in_bytes());
  }
  own->synchronize();
}

}  // namespace supple
