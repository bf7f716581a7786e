#pragma once

#include <memory>
#include <span>
#include <string>

#include <supple/tensor.hpp>

#include "base/memory.hpp"
#include "base/weight.hpp"
#include "math/arguments.hpp"
#include "runtime/kernel.hpp"

namespace supple::runtime {

class Executor;

/// The fixed entries of the table of bases. Each later one is a slot: an input, an output, carried state, or
/// a value that outlives its region. The weights' base is null, so their offsets are addresses.
enum Base : std::int32_t { no_base, weights_base, workspace_base, status_base, first_slot };

/// What a device keeps beside a plan in order to run it again faster, such as a captured graph.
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

  /// Offers the device a whole plan. If it returns false, the executor launches the kernels one by one.
  virtual bool replay(std::span<const BoundKernel> /*kernels*/, std::unique_ptr<Recording>& /*recording*/) {
    return false;
  }

  /// Moves bytes in stream order. `read` returns when the host has them.
  virtual void copy(std::byte* target, const std::byte* source, int64_t bytes) = 0;
  virtual void write(std::byte* target, const void* host, int64_t bytes) = 0;
  virtual void read(void* host, const std::byte* source, int64_t bytes) = 0;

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
  virtual std::unique_ptr<Stream> make_stream() = 0;

  /// Whether kernels work on host memory, so that inputs and outputs need no transfer.
  virtual bool shares_host_memory() const = 0;

  /// Aligned device memory, freed in stream order. Throws `RunError` if there is too little.
  virtual Memory allocate(int64_t bytes) = 0;

  virtual const Allocator& host_allocator() const = 0;

  /// A constant's bytes as they are, where kernels can read them.
  virtual ConstMemory upload(Weight& weight) = 0;
};

}  // namespace supple::runtime
