#pragma once

// CUDA's driver API, with errors as exceptions and handles that free themselves.

#include <cuda.h>

#include <memory>
#include <type_traits>

namespace supple::cuda {

/// Throws `RunError` for a lack of memory, and `DeviceError` for any other failure in `doing`.
void check(CUresult result, const char* doing);

inline CUdeviceptr device_pointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

/// Makes a context the thread's own while it lives, and then gives the application its own back.
/// A failure shows in the calls that follow.
class Current {
 public:
  explicit Current(CUcontext context) : is_pushed_(cuCtxPushCurrent(context) == CUDA_SUCCESS) {}
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    CUcontext popped = nullptr;
    if (is_pushed_) cuCtxPopCurrent(&popped);
  }

 private:
  bool is_pushed_;
};

template <auto destroy>
struct Destroyer {
  CUcontext context = nullptr;

  void operator()(auto handle) const {
    const Current current(context);
    destroy(handle);
  }
};

template <class Raw, auto destroy>
using Handle = std::unique_ptr<std::remove_pointer_t<Raw>, Destroyer<destroy>>;

using StreamHandle = Handle<CUstream, cuStreamDestroy>;
using EventHandle = Handle<CUevent, cuEventDestroy>;
using ModuleHandle = Handle<CUmodule, cuModuleUnload>;
using GraphHandle = Handle<CUgraph, cuGraphDestroy>;
using ExecutableHandle = Handle<CUgraphExec, cuGraphExecDestroy>;

/// It does not wait for the default stream.
StreamHandle create_stream(CUcontext context);
EventHandle create_event(CUcontext context, bool is_timed = false);

/// The time from one timed event to a later one, which must be complete.
double seconds_between(const EventHandle& start, const EventHandle& end);

}  // namespace supple::cuda
