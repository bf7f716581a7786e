#include "cuda/driver.hpp"

#include "base/error.hpp"

namespace supple::cuda {

void check(CUresult result, const char* doing) {
  if (result == CUDA_SUCCESS) return;
  const char* name = "an unknown error";
  const char* text = "";
  cuGetErrorName(result, &name);
  cuGetErrorString(result, &text);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) fail<RunError>("out of memory on the GPU while {}", doing);
  fail<DeviceError>("CUDA failed while {}: {} ({})", doing, text != nullptr ? text : "",
                    name != nullptr ? name : "an unknown error");
}

StreamHandle create_stream(CUcontext context) {
  const Current current(context);
  CUstream stream = nullptr;
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "making a stream");
  return {stream, {context}};
}

EventHandle create_event(CUcontext context, bool is_timed) {
  const Current current(context);
  CUevent event = nullptr;
  check(cuEventCreate(&event, is_timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING), "making an event");
  return {event, {context}};
}

double seconds_between(const EventHandle& start, const EventHandle& end) {
  float milliseconds = 0;
  check(cuEventElapsedTime(&milliseconds, start.get(), end.get()), "reading a time");
  return 1e-3 * milliseconds;
}

}  // namespace supple::cuda
