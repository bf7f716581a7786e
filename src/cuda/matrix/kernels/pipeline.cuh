#pragma once

// The asynchronous machinery of compute capability 9.0: barriers in shared memory, the engine that copies
// tiles, and the tensor cores of a warpgroup.

#include "cuda/matrix/kernels/tiles.cuh"

namespace supple::cuda {

/// It goes through phases, each of which ends when all its threads and all the bytes expected have arrived.
class Barrier {
 public:
  explicit Barrier(unsigned address) : address_(address) {}

  void start(int threads) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address_), "r"(threads) : "memory");
  }

  void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address_) : "memory"); }

  void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address_), "r"(bytes)
                 : "memory");
  }

  /// The thread arrives when the copies that it has started have landed.
  void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address_) : "memory");
  }

  /// Waits for the end of a phase, which is the current one or the one before. A new barrier has had an odd
  /// one.
  void await(unsigned parity) const {
    for (unsigned has_ended = 0; has_ended == 0;) {
      asm volatile(
          "{ .reg .pred ended; mbarrier.try_wait.parity.shared::cta.b64 ended, [%1], %2; selp.u32 %0, 1, 0, "
          "ended; }"
          : "=r"(has_ended)
          : "r"(address_), "r"(parity)
          : "memory");
    }
  }

  /// Has the copy engine bring a box of a tensor, whose bytes then arrive here.
  void copy_box(const char* target, const char* map, int x, int y, int z, int w) const {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, "
        "%5}], [%6];" ::"r"(shared_address(target)),
        "l"(map), "r"(x), "r"(y), "r"(z), "r"(w), "r"(address_)
        : "memory");
  }

 private:
  unsigned address_;
};

/// The copy engine has a cache of its own, which may hold an earlier map from the same address.
inline void acquire_map(const char* map) {
  asm volatile("fence.proxy.tensormap::generic.acquire.sys [%0], 128;" ::"l"(map) : "memory");
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

/// Lets the copy engine and the tensor cores see what threads have written to shared memory.
inline void fence_for_engines() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// How the tensor cores find a `Tile` with rows of 128 bytes. One more is 16 bytes further.
inline std::uint64_t describe_tile(const char* start) {
  constexpr std::uint64_t swizzled = std::uint64_t{1} << 62;
  constexpr std::uint64_t bytes_of_eight_rows = 1024;
  return swizzled | bytes_of_eight_rows / chunk_bytes << 32 | 1 << 16 | shared_address(start) / chunk_bytes;
}

inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits for all but the warpgroup's latest `pending` batches.
template <int pending>
void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

/// Keeps the compiler from moving uses of a sum across that wait.
inline void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }

template <int registers>
void give_up_registers() {
  if constexpr (registers > 0) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(registers));
}

template <int registers>
void take_registers() {
  if constexpr (registers > 0) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(registers));
}

}  // namespace supple::cuda
