#include "driver/driver.hpp"

#include <cfenv>
#include <cmath>
#include <cstdio>
#include <utility>

#include "emulator.h"

namespace emulator {
namespace {

const char* setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value && *value ? value : otherwise;
}

/// Kernels neither see the caller's rounding and flushing modes nor raise its flags.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

}  // namespace

int Gpu::resident_blocks(const Kernel& kernel, uint64_t threads, uint64_t dynamic_shared_bytes) const {
  const uint64_t shared = kernel.static_shared_bytes + dynamic_shared_bytes + reserved_shared_bytes;
  return std::min({uint64_t{32}, threads_per_multiprocessor / round_up(threads, warp_size),
                   (max_shared_bytes() + reserved_shared_bytes) / shared});
}

Driver::Driver() {
  gpu.architecture =
      static_cast<int>(std::lround(10 * std::strtod(setting("SUPPLE_EMULATED_GPU", "9.9"), nullptr)));
  gpu.multiprocessors =
      static_cast<int>(std::strtol(setting("SUPPLE_EMULATED_MULTIPROCESSORS", "4"), nullptr, 10));
  memory.capacity = std::strtoull(setting("SUPPLE_EMULATED_MEMORY_MIB", "4096"), nullptr, 10) << 20;
}

std::unique_lock<std::mutex> Driver::lock() {
  ++contenders_;
  std::unique_lock lock(mutex_);
  --contenders_;
  return lock;
}

bool Driver::poll(const Marker& marker) {
  constexpr int64_t slice = 1 << 20;
  if (fatal) throw Fault(*fatal);
  const DefaultFloatEnvironment environment;
  try {
    int64_t budget = slice;
    const bool passed = marker.approach(budget);
    counts.instructions += slice - budget;
    return passed;
  } catch (const Fault& fault) {
    for (const std::shared_ptr<Stream>& stream : all_streams) stream->drop_work();
    fatal = fault;
    throw;
  }
}

void Driver::wait(const Marker& marker) {
  while (!poll(marker)) {
    mutex_.unlock();
    while (contenders_ > 0) std::this_thread::yield();
    lock().release();
  }
}

void Driver::wait_for_all() {
  std::vector<Marker> ends;
  for (const std::shared_ptr<Stream>& stream : all_streams) ends.push_back(stream->end());
  for (const Marker& end : ends) wait(end);
}

void Driver::forbid_capture(const char* what) {
  for (const std::shared_ptr<Stream>& stream : all_streams) {
    const std::optional<Stream::Capture>& capture = stream->capture;
    if (!capture || capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
    if (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL || capture->thread == std::this_thread::get_id()) {
      stream->forbid_capture(what);
    }
  }
}

Stream& Driver::stream(CUstream handle) const {
  const bool special = handle == nullptr || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
  return special ? *legacy_stream : *streams.at(handle);
}

Driver& driver() {
  static Driver& instance = *new Driver;  // Outlives whatever the caller destroys at exit.
  return instance;
}

ThreadState& this_thread() {
  thread_local ThreadState state;
  return state;
}

CUcontext primary_context() { return reinterpret_cast<CUcontext>(&driver()); }

CUresult api(const std::function<void(Driver&)>& body, Needs needs) {
  Driver& d = driver();
  const auto lock = d.lock();
  const bool already_failed = d.fatal.has_value();
  try {
    require(needs == Needs::nothing || d.initialized, "cuInit has not been called",
            CUDA_ERROR_NOT_INITIALIZED);
    if (needs == Needs::context) {
      require(this_thread().contexts > 0, "this thread has no current context", CUDA_ERROR_INVALID_CONTEXT);
      require(d.context_references > 0, "the context has been released", CUDA_ERROR_CONTEXT_IS_DESTROYED);
      if (d.fatal) throw Fault(*d.fatal);
    }
    body(d);
    return CUDA_SUCCESS;
  } catch (const Fault& fault) {
    // A fault without a text is an ordinary answer, such as "not ready". The others are always bugs.
    if (!fault.text.empty() && !already_failed) {
      ++d.counts.faults;
      std::fprintf(stderr, "emulated GPU: %s\n", fault.text.c_str());
    }
    this_thread().last_error = fault.code;
    std::snprintf(this_thread().last_text, sizeof this_thread().last_text, "%s", fault.text.c_str());
    return fault.code;
  }
}

}  // namespace emulator

using namespace emulator;

int64_t supple_emulator_count(const char* name) {
  Driver& d = driver();
  const auto lock = d.lock();
  const std::map<std::string_view, int64_t> counts = {
      {"kernel_launches", d.counts.kernel_launches},
      {"kernels_run", d.counts.kernels_run},
      {"graph_launches", d.counts.graph_launches},
      {"instantiations", d.counts.instantiations},
      {"copies", d.counts.copies},
      {"synchronizations", d.counts.synchronizations},
      {"allocations", d.counts.allocations},
      {"module_loads", d.counts.module_loads},
      {"instructions", d.counts.instructions},
      {"faults", d.counts.faults},
      {"live_bytes", d.memory.live_bytes(Residence::device)},
      {"pinned_bytes", d.memory.live_bytes(Residence::pinned)}};
  const auto found = counts.find(name);
  return found == counts.end() ? -1 : found->second;
}

uint64_t supple_emulator_set_memory(uint64_t bytes) {
  const auto lock = driver().lock();
  return std::exchange(driver().memory.capacity, bytes);
}

void supple_emulator_recover() {
  const auto lock = driver().lock();
  driver().fatal.reset();
}
