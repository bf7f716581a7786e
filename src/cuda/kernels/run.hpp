#pragma once

// What the host and every kernel share. Like all headers of this folder, it is freestanding.

#include "math/arguments.hpp"
#include "math/float_status.hpp"
#include "math/random.hpp"

namespace supple::cuda {

inline constexpr int warp_size = 32;
inline constexpr int usual_threads = 256;

constexpr int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

enum class Failure : std::uint32_t { none, index_out_of_range, division_by_zero };

/// In pinned memory, so that neither side needs a copy to tell the other.
struct Signals {
  std::uint32_t is_cancelled;
  std::uint32_t has_alarm;  ///< See `math::only_alarms`.
  Failure failure;          ///< The first. A kernel that fails goes on with a harmless value.
  std::uint64_t token;
  int64_t index;
  int64_t extent;
};

inline constexpr int max_arrivals = 256;

/// A stream's own words on the GPU.
struct Control {
  Signals* signals;
  std::uint32_t has_failed;
  std::uint32_t has_alarm;  ///< Both spare other threads the way to the host.
  // For a scan of the float status, which leaves both 0.
  std::uint32_t blocks_done;
  std::uint32_t kinds_found;
  math::Draw draw;  ///< The next one.
  /// Count the blocks that share a result, for kernels that use scratch and so never overlap. They leave them
  /// 0.
  std::uint32_t arrivals[max_arrivals];
};

/// As in `runtime::Base`.
inline constexpr int weights_base = 1;
inline constexpr int workspace_base = 2;

/// Each kernel's second parameter. A graph holds it, so it has only what rarely moves; inputs, outputs and
/// state are found through the table.
struct Run {
  char** bases = nullptr;
  char* workspace = nullptr;
  math::FloatStatus* status = nullptr;
  Control* control = nullptr;
  std::uint64_t token = 0;     ///< Names the launch if it fails; or the condition that it sets.
  const void* norm = nullptr;  ///< The arguments of the norm before it, if this launch is to do that too.

  bool operator==(const Run&) const = default;

  /// `address` must not be absent. It may be resolved before `enter`.
  template <class T>
  T* resolve(math::Address address) const {
    const char* const base = address.base == weights_base     ? nullptr
                             : address.base == workspace_base ? workspace
                                                              : bases[address.base];
    const std::uint64_t place = reinterpret_cast<std::uint64_t>(base) + address.offset;
#ifdef __CUDA_ARCH__
    // Otherwise each access would have to allow for shared and local memory.
    return static_cast<T*>(__cvta_global_to_generic(place));
#else
    return reinterpret_cast<T*>(place);  // NOLINT(performance-no-int-to-ptr)
#endif
  }
};

/// A size with its reciprocal, since a GPU has no instruction to divide integers.
struct Divisor {
  int64_t size = 1;
  std::uint64_t reciprocal = 0;  ///< Exact for 32-bit numbers; 0 if the size is 1 or does not fit.

  constexpr Divisor() = default;
  constexpr explicit Divisor(int64_t divisor)
      : size(divisor), reciprocal(1 < divisor && divisor >> 32 == 0 ? ~std::uint64_t{0} / divisor + 1 : 0) {}
};

}  // namespace supple::cuda
