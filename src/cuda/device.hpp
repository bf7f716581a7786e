#pragma once

#include <optional>
#include <set>

#include "cuda/contests.hpp"
#include "cuda/gpu.hpp"
#include "cuda/library.hpp"

namespace supple::cuda {

class Device final : public runtime::Device {
 public:
  using Stream = runtime::Stream;

  explicit Device(Options options);
  ~Device() override;

  Gpu& hardware() const { return gpu_; }
  const Properties& properties() const { return gpu_.properties; }
  /// Whether kernels fetch weights ahead of their use.
  bool prefetches() const { return options_.prefetches; }
  Contests& contests() { return contests_; }
  /// Whether taking so much memory for a while would leave runs far more than that.
  bool has_plenty_of_room(int64_t bytes) const;
  /// Tells the application, if it listens.
  void log(std::string_view message) const;

  // For kernels, as they prepare.

  /// It is compiled with the others of its program, and ready by the time the kernel binds.
  SharedFunction function(Source source);

  /// A copy of some bytes on the GPU.
  ConstMemory store(const void* host, int64_t bytes);

  /// A weight rearranged on the host, and then held on the GPU; made once for each `key`.
  /// With `unpack`, that is the weight's only copy.
  struct Packing {
    std::string key;
    int64_t bytes = 0;
    std::function<void(const std::byte* original, std::byte* packed)> pack;  ///< `original` may be unaligned.
    std::function<void(const std::byte* packed, std::byte* original)> unpack;  ///< It is kept.
  };
  ConstMemory packed(Weight& weight, const Packing& packing);

  /// What kernels read of a weight on the GPU, for prefetching; empty if nothing does.
  std::span<const std::byte> working_form(const Weight& weight);

  /// Gives some bytes of a small constant with no call on the GPU, or returns false.
  bool recall(void* host, const std::byte* source, int64_t bytes);

  std::string name() const override;
  const runtime::KernelRegistry& kernels() const override { return kernels_; }
  void finish_preparing(runtime::Program& program) override;
  std::unique_ptr<runtime::Stream> make_stream() override;
  int gpu() const override { return gpu_.number; }
  bool shares_host_memory() const override { return false; }
  Memory allocate(int64_t bytes) override { return gpu_.memory.allocate(bytes, limit_); }
  Memory lend(Memory memory) override { return gpu_.memory.lend(std::move(memory)); }
  ThreadPool& pool() override { return threads_; }
  const Allocator& host_allocator() const override { return options_.host_allocator; }
  std::function<Memory(int64_t)> lasting_allocator(bool on_device) override;
  ConstMemory upload(Weight& weight) override;

 private:
  struct Form {
    std::weak_ptr<const std::byte> memory;
    int64_t bytes = 0;
  };
  struct Mirror {
    std::weak_ptr<const std::byte> memory;
    std::vector<std::byte> bytes;
  };

  void note_form(const Weight& weight, const ConstMemory& memory, int64_t bytes);

  Options options_;
  Gpu& gpu_;
  int64_t limit_;
  ThreadPool threads_;
  runtime::KernelRegistry kernels_;

  Mutex mutex_;
  std::set<SharedFunction> unloaded_;
  std::map<const Weight*, Form> forms_;
  std::map<const std::byte*, Mirror, std::greater<>> mirrors_;

  Contests contests_;
};

}  // namespace supple::cuda
