#pragma once

#include <atomic>

#include "base/thread_pool.hpp"
#include "cpu/caches.hpp"
#include "runtime/device.hpp"

namespace supple::cpu {

/// Runs each kernel at once, on the calling thread and the device's pool.
class Stream final : public runtime::Stream {
 public:
  explicit Stream(ThreadPool& pool) : pool_(pool) {}

  ThreadPool& pool() const { return pool_; }

  void begin() override { pool_.hold(); }
  void end() override { pool_.release(); }
  void copy(std::byte* target, const std::byte* source, int64_t bytes) override;
  void write(std::byte* target, const void* host, int64_t bytes) override;
  void read(void* host, const std::byte* source, int64_t bytes) override;

 private:
  ThreadPool& pool_;
};

class Device final : public runtime::Device {
 public:
  using Stream = cpu::Stream;

  Device(int threads, const Allocator& allocator, bool prefetches = true, bool rearranges = true);

  /// Whether kernels fetch weights ahead of their use.
  bool prefetches() const { return prefetches_; }
  /// How a product with few rows should, given the weights that have been packed.
  Fetch weight_fetch() const { return prefetches_ ? fetch_for(packed_bytes_, pool_.size()) : Fetch::never; }
  void count_packed(int64_t bytes) { packed_bytes_ += bytes; }
  /// Whether products and convolutions may take other methods than the plain sum.
  bool rearranges() const { return rearranges_; }
  ThreadPool& pool() override { return pool_; }

  std::string name() const override { return "cpu"; }
  const runtime::KernelRegistry& kernels() const override { return kernels_; }
  std::unique_ptr<runtime::Stream> make_stream() override { return std::make_unique<Stream>(pool_); }
  bool shares_host_memory() const override { return true; }
  Memory allocate(int64_t bytes) override { return allocator_.allocate(bytes); }
  const Allocator& host_allocator() const override { return allocator_; }
  ConstMemory upload(Weight& weight) override { return weight.bytes(); }

 private:
  Allocator allocator_;
  ThreadPool pool_;
  bool prefetches_;
  bool rearranges_;
  std::atomic<int64_t> packed_bytes_ = 0;
  runtime::KernelRegistry kernels_;
};

}  // namespace supple::cpu
