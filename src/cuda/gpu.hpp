#pragma once

#include <map>
#include <mutex>

#include "base/thread_pool.hpp"
#include "cuda/compiler.hpp"
#include "cuda/pool.hpp"

namespace supple::cuda {

/// A kernel, which can be launched once `Gpu::load` has seen it.
struct Function {
  Source source;
  CUfunction handle = nullptr;
  ModuleHandle module;
  Mutex loading;
};
using SharedFunction = std::shared_ptr<Function>;

struct Properties {
  int compute_capability = 0;  ///< 90 for 9.0.
  int multiprocessors = 0;
  int shared_bytes = 0;  ///< The most for one block.
  int l2_bytes = 0;

  /// Whether four warps can multiply together, straight from shared memory.
  bool has_warpgroups() const { return compute_capability / 10 == 9; }
};

/// The GPUs of compute capability 8.0 and up. Throws `DeviceError` if the driver has none at all.
std::vector<int> usable_gpus();

/// What all models of the process share of one GPU. It lasts as long as the process. Thread-safe.
class Gpu {
 public:
  /// Throws `DeviceError` with the reason if it cannot be used.
  static Gpu& open(int number);

  const int number;
  const Properties properties;
  CUctx_st* const context;  ///< The primary one, which other libraries use too.
  Backlogs backlogs;
  Pool memory;
  Pool pinned;

  /// Kernels with one source are one function.
  SharedFunction function(Source source);
  /// Compiles those that nobody has yet, side by side.
  void load(std::span<const SharedFunction> functions, ThreadPool& threads);

  /// Whether a kernel may start while the one before it ends.
  bool overlaps_launches() const { return target_.architecture >= 90; }

  /// These return when the bytes have arrived.
  void write(std::byte* target, const void* host, std::int64_t bytes);
  void read(void* host, const std::byte* source, std::int64_t bytes);

  /// The kernels that streams launch themselves: see kernels/control.cuh.
  struct Controls {
    SharedFunction upload, choose, stack, advance;
  } controls;

 private:
  explicit Gpu(int ordinal);

  Target target_;
  StreamHandle transfers_;
  Mutex mutex_;
  std::map<std::string, std::weak_ptr<Function>> functions_;
};

}  // namespace supple::cuda
