#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "driver/stream.hpp"

namespace emulator {

/// The limits of an H100 from compute capability 9, and of an A100 below.
struct Gpu {
  static constexpr int threads_per_multiprocessor = 2048;
  static constexpr int default_shared_bytes = 48 * 1024;
  static constexpr int reserved_shared_bytes = 1024;

  int architecture = 0;  ///< 90 for 9.0, and 0 for no GPU.
  int multiprocessors = 0;

  int max_shared_bytes() const { return (architecture >= 90 ? 227 : architecture >= 86 ? 99 : 163) * 1024; }
  int resident_blocks(const Kernel& kernel, uint64_t threads, uint64_t dynamic_shared_bytes) const;
};

/// The objects of one kind that the caller holds. No handle is given out twice, so a stale one is caught.
template <class Handle, class T>
class Handles {
 public:
  Handle add(std::shared_ptr<T> object) {
    const auto handle = reinterpret_cast<Handle>(next_ += 16);  // NOLINT(performance-no-int-to-ptr)
    objects_[handle] = std::move(object);
    return handle;
  }
  const std::shared_ptr<T>& at(Handle handle) const {
    const auto found = objects_.find(handle);
    require(found != objects_.end(), "the handle is not that of a live object", CUDA_ERROR_INVALID_HANDLE);
    return found->second;
  }
  void remove(Handle handle) {
    at(handle);
    objects_.erase(handle);
  }

 private:
  std::unordered_map<Handle, std::shared_ptr<T>> objects_;
  uintptr_t next_ = 0x1000;
};

struct Counts {
  int64_t kernel_launches = 0;
  int64_t kernels_run = 0;
  int64_t graph_launches = 0;
  int64_t instantiations = 0;
  int64_t copies = 0;
  int64_t synchronizations = 0;
  int64_t allocations = 0;
  int64_t module_loads = 0;
  int64_t instructions = 0;
  int64_t faults = 0;
};

struct Executable {
  std::shared_ptr<Graph> graph;
  Marker last_launch;
};

struct NodeName {
  const Graph* graph;
  size_t index;
};

/// Everything behind the API. One lock guards it.
class Driver {
 public:
  Driver();

  std::unique_lock<std::mutex> lock();
  /// Runs a bounded amount of the work before a marker. Returns whether that was all.
  bool poll(const Marker& marker);
  /// Runs all the work before a marker, letting other threads in on the way.
  void wait(const Marker& marker);
  void wait_for_all();
  /// For calls that the mode of some capture forbids.
  void forbid_capture(const char* what);
  /// Takes the special handles too.
  Stream& stream(CUstream handle) const;

  Gpu gpu;
  Memory memory;
  Counts counts;
  bool initialized = false;
  int context_references = 0;
  std::optional<Fault> fatal;  ///< What every call answers after a kernel's fault.
  std::shared_ptr<Stream> legacy_stream = std::make_shared<Stream>(0);
  std::vector<std::shared_ptr<Stream>> all_streams{
      legacy_stream};  ///< Destroyed ones too, while they have work.
  Handles<CUstream, Stream> streams;
  Handles<CUevent, Event> events;
  Handles<CUmodule, Module> modules;
  Handles<CUfunction, Function> functions;
  Handles<CUgraph, Graph> graphs;
  Handles<CUgraphNode, NodeName> nodes;
  Handles<CUgraphExec, Executable> executables;
  std::map<const Kernel*, CUfunction> function_of;
  uint64_t last_conditional_handle = 0;

 private:
  std::mutex mutex_;
  std::atomic<int> contenders_ = 0;
};

Driver& driver();

/// Has no destructor, since the driver is still called while a process exits.
struct ThreadState {
  int contexts = 0;  ///< How often the one context is on the thread's stack.
  CUresult last_error = CUDA_SUCCESS;
  char last_text[1024] = {};
};

ThreadState& this_thread();
CUcontext primary_context();

enum class Needs : uint8_t { nothing, initialization, context };

/// The frame of each entry point: locks, checks what it needs, and turns a fault into its code.
CUresult api(const std::function<void(Driver&)>& body, Needs needs = Needs::context);

// Work that both streams and graphs take.
Work kernel_work(const CUDA_KERNEL_NODE_PARAMS_v3& call);
/// `pageable` says whether memory that the driver does not know may take part.
Work copy_work(const CUDA_MEMCPY2D& copy, bool pageable);
Work fill_work(CUdeviceptr address, uint32_t value, size_t element_size, size_t count);

}  // namespace emulator
