// Entry points: errors, the device and its context.

#include <cstdio>

#include "driver/driver.hpp"

using namespace emulator;

namespace {

struct ErrorText {
  CUresult code;
  const char* name;
  const char* text;
};

#define ERROR_TEXT(name, text) \
  { CUDA_##name, "CUDA_" #name, text }
constexpr ErrorText error_texts[] = {
    ERROR_TEXT(SUCCESS, "no error"),
    ERROR_TEXT(ERROR_INVALID_VALUE, "invalid argument"),
    ERROR_TEXT(ERROR_OUT_OF_MEMORY, "out of memory"),
    ERROR_TEXT(ERROR_NOT_INITIALIZED, "initialization error"),
    ERROR_TEXT(ERROR_NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR_TEXT(ERROR_INVALID_DEVICE, "invalid device ordinal"),
    ERROR_TEXT(ERROR_INVALID_IMAGE, "device kernel image is invalid"),
    ERROR_TEXT(ERROR_INVALID_CONTEXT, "invalid device context"),
    ERROR_TEXT(ERROR_INVALID_PTX, "a PTX JIT compilation failed"),
    ERROR_TEXT(ERROR_INVALID_HANDLE, "invalid resource handle"),
    ERROR_TEXT(ERROR_ILLEGAL_STATE, "the operation cannot be performed in the present state"),
    ERROR_TEXT(ERROR_NOT_FOUND, "named symbol not found"),
    ERROR_TEXT(ERROR_NOT_READY, "device not ready"),
    ERROR_TEXT(ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    ERROR_TEXT(ERROR_CONTEXT_IS_DESTROYED, "context is destroyed"),
    ERROR_TEXT(ERROR_ILLEGAL_INSTRUCTION, "an illegal instruction was encountered"),
    ERROR_TEXT(ERROR_MISALIGNED_ADDRESS, "misaligned address"),
    ERROR_TEXT(ERROR_LAUNCH_FAILED, "unspecified launch failure"),
    ERROR_TEXT(ERROR_NOT_SUPPORTED, "operation not supported"),
    ERROR_TEXT(ERROR_STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
    ERROR_TEXT(ERROR_STREAM_CAPTURE_INVALIDATED, "operation failed due to a previous error during capture"),
    ERROR_TEXT(ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capturing stream"),
    ERROR_TEXT(ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture was begun in another thread"),
};
#undef ERROR_TEXT

CUresult describe(CUresult code, const char* ErrorText::*field, const char** result) {
  const auto* found = std::ranges::find(error_texts, code, &ErrorText::code);
  *result = found == std::end(error_texts) ? nullptr : found->*field;
  return *result ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

int attribute_of(const Gpu& gpu, CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return gpu.architecture / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return gpu.architecture % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return gpu.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return warp_size;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return Gpu::threads_per_multiprocessor;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return Gpu::default_shared_bytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return gpu.max_shared_bytes();
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return gpu.max_shared_bytes() + Gpu::reserved_shared_bytes;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return 40 << 20;
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING: return 1;
    default: fail(CUDA_ERROR_NOT_SUPPORTED, "the emulator does not know device attribute %d", attribute);
  }
}

CUresult about(CUdevice device, const std::function<void(Driver&)>& body) {
  return api(
      [&](Driver& d) {
        if (device != 0) throw Fault{CUDA_ERROR_INVALID_DEVICE};
        body(d);
      },
      Needs::initialization);
}

void check_context(CUcontext context) {
  require(context == primary_context(), "no such context", CUDA_ERROR_INVALID_CONTEXT);
}

}  // namespace

CUresult cuGetErrorName(CUresult error, const char** name) { return describe(error, &ErrorText::name, name); }

CUresult cuGetErrorString(CUresult error, const char** text) {
  if (error != this_thread().last_error || !*this_thread().last_text)
    return describe(error, &ErrorText::text, text);
  *text = this_thread().last_text;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
  return api(
      [](Driver& d) {
        if (d.gpu.architecture == 0) throw Fault{CUDA_ERROR_NO_DEVICE};
        d.initialized = true;
      },
      Needs::nothing);
}

// NVRTC asks for the driver's private tables, to use its cache, and crashes if it cannot even ask.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return about(0, [&](Driver&) { *count = 1; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return about(ordinal, [&](Driver&) { *device = ordinal; });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return about(device, [&](Driver&) { std::snprintf(name, size, "Emulated GPU"); });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return about(device, [&](Driver& d) { *bytes = d.memory.capacity; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return about(device, [&](Driver& d) { *value = attribute_of(d.gpu, attribute); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return about(device, [&](Driver& d) {
    ++d.context_references;
    *context = primary_context();
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return about(device, [](Driver& d) {
    require(d.context_references > 0, "the context is not retained", CUDA_ERROR_INVALID_CONTEXT);
    --d.context_references;
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return about(0, [&](Driver&) {
    check_context(context);
    ++this_thread().contexts;
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return about(0, [&](Driver&) {
    require(this_thread().contexts > 0, "this thread has no context to pop", CUDA_ERROR_INVALID_CONTEXT);
    --this_thread().contexts;
    if (context) *context = primary_context();
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return about(0, [&](Driver&) {
    if (context) check_context(context);
    this_thread().contexts = std::max(this_thread().contexts - 1, 0) + int{context != nullptr};
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return about(0, [&](Driver&) { *context = this_thread().contexts > 0 ? primary_context() : nullptr; });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return api([&](Driver&) { *device = 0; });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  static thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::swap(*mode, current);
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  return api([](Driver& d) {
    for (const std::shared_ptr<Stream>& stream : d.all_streams)
      stream->forbid_capture("synchronizing the context");
    ++d.counts.synchronizations;
    d.wait_for_all();
  });
}
