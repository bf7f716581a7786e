// Entry points: modules, functions and launches.

#include <cstring>
#include <span>

#include "driver/driver.hpp"

using namespace emulator;

namespace {

std::vector<std::byte> gather_parameters(const Kernel& kernel, void** pointers, void** extra) {
  require(!(pointers && extra), "parameters are given in both ways");
  std::vector<std::byte> bytes(kernel.parameter_bytes);
  if (pointers) {
    for (const auto [offset, size] : kernel.parameters) std::memcpy(&bytes[offset], *pointers++, size);
    return bytes;
  }
  const void* buffer = nullptr;
  size_t size = 0;
  for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<size_t*>(extra[1]);
  }
  if (size != bytes.size() || (size > 0 && !buffer)) {
    fail(CUDA_ERROR_INVALID_VALUE, "%s takes %zu bytes of parameters, not %zu", kernel.name.c_str(),
         bytes.size(), size);
  }
  if (size > 0) std::memcpy(bytes.data(), buffer, size);
  return bytes;
}

void check_limits(const Function& function, const Configuration& c) {
  const char* name = function.kernel.name.c_str();
  if (volume(c.block) == 0 || volume(c.block) > function.kernel.max_threads || c.block[2] > 64) {
    fail(CUDA_ERROR_INVALID_VALUE, "%s cannot have blocks of (%u, %u, %u)", name, c.block[0], c.block[1],
         c.block[2]);
  }
  if (volume(c.grid) == 0 || c.grid[0] > INT32_MAX || c.grid[1] > 65535 || c.grid[2] > 65535) {
    fail(CUDA_ERROR_INVALID_VALUE, "%s cannot have a grid of (%u, %u, %u)", name, c.grid[0], c.grid[1],
         c.grid[2]);
  }
  if (c.shared_bytes > function.max_dynamic_shared_bytes) {
    fail(CUDA_ERROR_INVALID_VALUE, "%s may have %u bytes of dynamic shared memory, not %u", name,
         function.max_dynamic_shared_bytes, c.shared_bytes);
  }
}

}  // namespace

Work emulator::kernel_work(const CUDA_KERNEL_NODE_PARAMS_v3& call) {
  const std::shared_ptr<Function>& function = driver().functions.at(call.func);
  require(!function->kernel.code.empty(), "the emulator runs PTX, not cubins", CUDA_ERROR_NOT_SUPPORTED);
  Configuration configuration{{call.gridDimX, call.gridDimY, call.gridDimZ},
                              {call.blockDimX, call.blockDimY, call.blockDimZ},
                              call.sharedMemBytes,
                              gather_parameters(function->kernel, call.kernelParams, call.extra)};
  check_limits(*function, configuration);
  return {.kind = Work::kernel, .function = function, .configuration = std::move(configuration)};
}

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  return api([&](Driver& d) {
    ++d.counts.module_loads;
    *handle = d.modules.add(std::make_shared<Module>(image, d.memory, d.gpu.architecture));
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return api([&](Driver& d) {
    const std::shared_ptr<Module> module = d.modules.at(handle);
    for (const auto& [name, kernel] : module->kernels) {
      if (const auto entry = d.function_of.extract(&kernel)) d.functions.remove(entry.mapped());
    }
    d.modules.remove(handle);
  });
}

CUresult cuModuleGetFunction(CUfunction* handle, CUmodule module_handle, const char* name) {
  return api([&](Driver& d) {
    const std::shared_ptr<Module>& module = d.modules.at(module_handle);
    const auto found = module->kernels.find(name);
    if (found == module->kernels.end()) throw Fault{CUDA_ERROR_NOT_FOUND};
    const Kernel& kernel = found->second;
    CUfunction& known = d.function_of[&kernel];
    const uint32_t dynamic_bytes = Gpu::default_shared_bytes - kernel.static_shared_bytes;
    if (!known) known = d.functions.add(std::make_shared<Function>(Function{module, kernel, dynamic_bytes}));
    *handle = known;
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return api([&](Driver& d) {
    Function& function = *d.functions.at(handle);
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) return;
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            "the emulator does not know this attribute");
    require(value >= 0 && value + int64_t{function.kernel.static_shared_bytes} <= d.gpu.max_shared_bytes(),
            "more shared memory than a block can have");
    function.max_dynamic_shared_bytes = value;
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction handle, int threads,
                                                     size_t shared_bytes) {
  return api([&](Driver& d) {
    require(threads > 0, "a block of no threads");
    *blocks = d.gpu.resident_blocks(d.functions.at(handle)->kernel, threads, shared_bytes);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* c, CUfunction function, void** parameters, void** extra) {
  return api([&](Driver& d) {
    Work work = kernel_work({function, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY,
                             c->blockDimZ, c->sharedMemBytes, parameters, extra});
    bool programmatic = false;
    for (const CUlaunchAttribute& attribute : std::span(c->attrs, c->numAttrs)) {
      require(attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
              "the emulator does not know this launch attribute", CUDA_ERROR_NOT_SUPPORTED);
      programmatic = attribute.value.programmaticStreamSerializationAllowed != 0;
    }
    Stream& stream = d.stream(c->hStream);
    if (!stream.capture) ++d.counts.kernel_launches;
    stream.push(std::move(work), {}, programmatic);
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  const CUlaunchConfig configuration{grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream};
  return cuLaunchKernelEx(&configuration, function, parameters, extra);
}
