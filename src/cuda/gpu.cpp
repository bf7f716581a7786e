#include "cuda/gpu.hpp"

#include "base/error.hpp"

namespace supple::cuda {
namespace {

constexpr int oldest_capability = 80;
constexpr int oldest_driver = CUDA_VERSION / 1000 * 1000;

int count_gpus() {
  int version = 0;
  check(cuDriverGetVersion(&version), "asking for the driver's version");
  require<DeviceError>(version >= oldest_driver,
                       "NVIDIA's driver is for CUDA {}.{}, but {} or newer is needed", version / 1000,
                       version % 1000 / 10, oldest_driver / 1000);
  const CUresult started = cuInit(0);
  int count = 0;
  if (started != CUDA_ERROR_NO_DEVICE) {
    check(started, "starting (it cannot in a process forked from one that uses it)");
    check(cuDeviceGetCount(&count), "counting the GPUs");
  }
  require<DeviceError>(count > 0, "NVIDIA's driver finds no GPU");
  return count;
}

CUdevice device_of(int number) {
  CUdevice device = 0;
  check(cuDeviceGet(&device, number), "finding the GPU");
  return device;
}

Properties properties_of(int number) {
  const auto get = [device = device_of(number)](CUdevice_attribute attribute) {
    int value = 0;
    check(cuDeviceGetAttribute(&value, attribute, device), "asking about the GPU");
    return value;
  };
  return {10 * get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
              get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), get(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)};
}

CUcontext primary_context(int number) {
  CUcontext context = nullptr;
  check(cuDevicePrimaryCtxRetain(&context, device_of(number)), "opening the GPU");
  return context;
}

}  // namespace

std::vector<int> usable_gpus() {
  std::vector<int> numbers;
  for (int number = 0, count = count_gpus(); number < count; ++number) {
    if (properties_of(number).compute_capability >= oldest_capability) numbers.push_back(number);
  }
  return numbers;
}

Gpu& Gpu::open(int number) {
  // Never destroyed: tensors may outlive static objects.
  static auto& mutex = *new Mutex;
  static auto& opened = *new std::map<int, Gpu*>;
  const std::lock_guard lock(mutex);
  if (const auto found = opened.find(number); found != opened.end()) return *found->second;
  const int count = count_gpus();
  require<DeviceError>(number < count, "there is no cuda:{}: the last GPU is cuda:{}", number, count - 1);
  const int capability = properties_of(number).compute_capability;
  require<DeviceError>(capability >= oldest_capability,
                       "cuda:{} has compute capability {}.{}, but {}.0 or newer is needed", number,
                       capability / 10, capability % 10, oldest_capability / 10);
  return *opened.emplace(number, new Gpu(number)).first->second;
}

Gpu::Gpu(int ordinal)
    : number(ordinal),
      properties(properties_of(ordinal)),
      context(primary_context(ordinal)),
      memory(Pool::Kind::device, context, backlogs),
      pinned(Pool::Kind::pinned, context, backlogs),
      target_(target_for(properties.compute_capability)),
      transfers_(create_stream(context)) {
  const auto control = [&](const char* name) { return function({"cuda/kernels/control.cuh", name}); };
  controls = {control("upload"), control("choose"), control("stack"), control("advance")};
  ThreadPool threads(available_threads());
  load(std::vector{controls.upload, controls.choose, controls.stack, controls.advance}, threads);
}

SharedFunction Gpu::function(Source source) {
  const std::string key = fmt::format("{} {}", source.shared_bytes, source.text());
  const std::lock_guard lock(mutex_);
  if (SharedFunction known = functions_[key].lock()) return known;
  auto made = std::make_shared<Function>(std::move(source));
  functions_[key] = made;
  std::erase_if(functions_, [](const auto& entry) { return entry.second.expired(); });
  return made;
}

void Gpu::load(std::span<const SharedFunction> functions, ThreadPool& threads) {
  threads.run(std::ssize(functions), [&](std::int64_t index, int /*thread*/) {
    Function& function = *functions[index];
    const std::lock_guard lock(function.loading);
    if (function.handle != nullptr) return;
    const std::string binary = compile(function.source, target_);
    const Current current(context);
    CUmodule module = nullptr;
    check(cuModuleLoadData(&module, binary.data()), "loading a kernel");
    function.module = {module, {context}};
    CUfunction handle = nullptr;
    check(cuModuleGetFunction(&handle, module, ("supple_" + function.source.name()).c_str()),
          "finding a kernel");
    if (const int bytes = function.source.shared_bytes; bytes > 0) {
      check(cuFuncSetAttribute(handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes),
            "giving a kernel its shared memory");
    }
    function.handle = handle;
  });
}

void Gpu::write(std::byte* target, const void* host, std::int64_t bytes) {
  if (bytes == 0) return;
  const Current current(context);
  check(cuMemcpyHtoDAsync(device_pointer(target), host, bytes, transfers_.get()), "uploading");
  check(cuStreamSynchronize(transfers_.get()), "uploading");
}

void Gpu::read(void* host, const std::byte* source, std::int64_t bytes) {
  if (bytes == 0) return;
  const Current current(context);
  check(cuMemcpyDtoHAsync(host, device_pointer(source), bytes, transfers_.get()), "downloading");
  check(cuStreamSynchronize(transfers_.get()), "downloading");
}

}  // namespace supple::cuda
