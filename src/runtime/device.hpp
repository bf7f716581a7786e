#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include <supple/tensor.hpp>

#include "base/memory.hpp"
#include "base/thread_pool.hpp"
#include "base/weight.hpp"
#include "math/arguments.hpp"
#include "runtime/kernel.hpp"

namespace supple::runtime {

class Executor;
struct Leg;
struct Course;
struct Program;

/// The fixed entries of the table of bases. Each later one is a slot: an input, an output, carried state, or
/// a value that outlives its region. The weights' base is null, so their offsets are addresses.
enum Base : std::int32_t { no_base, weights_base, workspace_base, status_base, first_slot };

/// What a device keeps in order to run something again faster, such as a graph of launches.
class Recording {
 public:
  virtual ~Recording() = default;
};

/// An ordered queue of work on a device. Each context has its own.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Where `address` lies in this run; null if it is absent.
  template <class T>
  T* resolve(math::Address address) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a null base may not be offset as a pointer.
    return reinterpret_cast<T*>(reinterpret_cast<std::intptr_t>(bases_[address.base]) + address.offset);
  }

  void set_bases(std::byte* const* bases) { bases_ = bases; }

  /// For the kernels that act on the run itself.
  Executor& executor() const { return *executor_; }
  void set_executor(Executor& executor) { executor_ = &executor; }

  /// What a plug-in launches its own work on.
  virtual void* native_handle() { return nullptr; }

  /// Bracket each run. `end` waits for the queued work, and throws what went wrong in it.
  virtual void begin() = 0;
  virtual void end() = 0;
  /// Waits for the queued work, on a device that queues any.
  virtual void synchronize() {}
  /// Likewise, after a failure: it stops what it can, and reports nothing.
  virtual void abandon() noexcept {}
  /// Later work comes after what the application has queued on a stream of its own.
  virtual void wait_for(void* /*native_stream*/) {}

  /// Whether a kernel has raised the alarm since the last call: see `math::only_alarms`. The stream is idle.
  virtual bool take_alarm() { return false; }

  // A device that queues its work is offered more than one kernel at a time. See runtime/course.hpp.

  struct Manner {
    bool is_replayed = false;
    int streams = 1;  ///< The most launches that may run side by side.
  };
  /// Queues a whole plan.
  virtual Manner run(const Leg& /*leg*/) { return {}; }
  /// Runs branches and loops with no help from the host. Returns false, having run nothing, if it cannot.
  virtual bool run(const Course& /*course*/) { return false; }
  /// Bracket one watched kernel. The second waits for it, and gives the device's own timing in seconds.
  virtual void start_timing(const std::string& /*label*/) {}
  virtual std::optional<double> stop_timing() { return std::nullopt; }

  /// Moves bytes in stream order. `read` returns when the host has them. The source of a `write` of more than
  /// a page must last until the stream has been waited for.
  virtual void copy(std::byte* target, const std::byte* source, int64_t bytes) = 0;
  virtual void write(std::byte* target, const void* host, int64_t bytes) = 0;
  virtual void read(void* host, const std::byte* source, int64_t bytes) = 0;

  virtual void copy_rows(std::byte* target, int64_t target_pitch, const std::byte* source,
                         int64_t source_pitch, int64_t row_bytes, int64_t rows) {
    for (int64_t i = 0; i < rows; ++i) copy(target + i * target_pitch, source + i * source_pitch, row_bytes);
  }

  /// Fills a tensor on the host or on this device.
  void fetch(const Tensor& target, const std::byte* source) {
    if (target.is_on_host()) return read(target.data(), source, target.size_in_bytes());
    copy(static_cast<std::byte*>(target.data()), source, target.size_in_bytes());
  }

 private:
  std::byte* const* bases_ = nullptr;
  Executor* executor_ = nullptr;
};

/// All that lowering and the executor know of a processor. Thread-safe.
class Device {
 public:
  using Stream = runtime::Stream;

  virtual ~Device() = default;

  virtual std::string name() const = 0;
  virtual const KernelRegistry& kernels() const = 0;
  /// Follows the preparing of a program's kernels, for what is best done for all of them at once.
  virtual void finish_preparing(Program& /*program*/) {}
  virtual std::unique_ptr<Stream> make_stream() = 0;

  /// As a tensor in its memory has it.
  virtual int gpu() const { return Tensor::host; }

  /// Whether kernels work on host memory, so that inputs and outputs need no transfer.
  virtual bool shares_host_memory() const = 0;

  /// Aligned device memory, freed in stream order. Throws `RunError` if there is too little.
  virtual Memory allocate(int64_t bytes) = 0;

  /// The same memory, for the application, which may still have work queued on it when it lets go.
  virtual Memory lend(Memory memory) { return memory; }

  /// For work on the host.
  virtual ThreadPool& pool() = 0;
  virtual const Allocator& host_allocator() const = 0;
  /// For memory that any thread may ask for, even when the device has gone: on the device, or else on the
  /// host where the device reaches it quickly.
  virtual std::function<Memory(int64_t bytes)> lasting_allocator(bool /*on_device*/) {
    return [allocator = host_allocator()](int64_t bytes) { return allocator.allocate(bytes); };
  }

  /// A constant's bytes as they are, where kernels can read them.
  virtual ConstMemory upload(Weight& weight) = 0;
};

}  // namespace supple::runtime
