#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace emulator {

/// What cuTensorMapEncodeTiled leaves in a CUtensorMap. Rows of a box have 128 bytes, and are swizzled.
struct TensorMap {
  static constexpr int rank = 4;
  static constexpr int element_bytes = 2;
  static constexpr int row_bytes = 128;

  uint64_t address;
  std::array<uint64_t, rank> sizes;
  std::array<uint64_t, rank> strides;
  std::array<uint32_t, rank> box;
};

/// Where a byte of a tile with such rows lies in shared memory.
constexpr uint32_t swizzled(uint32_t address) { return address ^ (address >> 3 & 0x70); }

/// A block's barriers in shared memory, and the asynchronous work that they order. Offsets are in its
/// `shared`.
class Pipelines {
 public:
  struct Copy {
    uint32_t offset;
    std::vector<std::byte> bytes;
  };

  explicit Pipelines(std::vector<std::byte>& shared) : shared_(shared) {}

  void restart();
  void start(uint32_t barrier, uint32_t threads);
  void arrive(uint32_t barrier, int64_t expected_bytes = 0);
  /// The target holds poison until the phase is found to have ended. `counts` says whether its bytes are
  /// expected.
  void attach(uint32_t barrier, Copy copy, bool counts);
  bool has_ended(uint32_t barrier, uint32_t parity);

  /// The tensor cores read these bytes until the warp has waited for its current batch.
  void hold(int warp, uint32_t offset, uint32_t bytes);
  void commit(int warp);
  void await(int warp, uint32_t pending);

 private:
  struct Barrier {
    uint32_t threads = 0;
    uint32_t missing = 0;
    int64_t bytes = 0;
    uint32_t phase = 0;
    std::vector<Copy> arriving;
    std::vector<Copy> arrived;
  };
  struct Hold {
    int warp;
    uint32_t age;  ///< In commits.
    uint32_t offset;
    uint32_t bytes;
  };

  Barrier& at(uint32_t barrier);
  static void advance(Barrier& barrier);

  std::vector<std::byte>& shared_;
  std::map<uint32_t, Barrier> barriers_;
  std::vector<Hold> holds_;
  int64_t vain_waits_ = 0;
};

}  // namespace emulator
