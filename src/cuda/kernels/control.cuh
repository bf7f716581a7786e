#pragma once

#include "cuda/kernels/basics.cuh"
#include "cuda/kernels/control.hpp"

// The driver supplies this when it loads the kernel.
extern "C" __device__ void cudaGraphSetConditional(unsigned long long handle, unsigned value);

namespace supple::cuda {

inline void copy_bytes(char* target, const char* source, int64_t bytes) {
  for_each_index(divide_up(bytes, parcel_word_bytes), [&](int64_t word) {
    const int64_t first = word * parcel_word_bytes;
    const int valid = least<int64_t>(bytes - first, parcel_word_bytes);
    store(load<parcel_word_bytes>(source + first, 1, valid), target + first, 1, valid);
  });
}

inline void upload(const Parcel& first, const Run& /*run*/) {
  const Parcel parcel = (&first)[blockIdx.y];
  copy_bytes(parcel.target, parcel.source, parcel.bytes);
}

/// A negative number comes out as a large one, which is as much out of range.
inline std::uint64_t selected(const Selection& selection, const Run& run) {
  const auto* bytes = run.resolve<const std::uint8_t>(selection.address);
  std::uint64_t value = 0;
  for (int i = 0; i < selection.width; ++i) value |= std::uint64_t{bytes[i]} << 8 * i;
  return value;
}

inline void choose(const ChooseArguments& arguments, const Run& run) {
  cudaGraphSetConditional(run.token,
                          least<std::uint64_t>(selected(arguments.selection, run), arguments.last));
}

inline void stack(const StackArguments& arguments, const Run& run) {
  const int64_t trip = run.resolve<const LoopProgress>(arguments.progress)->trip;
  copy_bytes(run.resolve<char>(arguments.stack) + trip * arguments.bytes,
             run.resolve<const char>(arguments.element), arguments.bytes);
}

inline void advance(const AdvanceArguments& arguments, const Run& run) {
  const bool is_stopped = run.control->has_failed != 0 ||
                          *static_cast<volatile std::uint32_t*>(&run.control->signals->is_cancelled) != 0;
  LoopProgress& progress = *run.resolve<LoopProgress>(arguments.progress);
  if (arguments.continues.address) progress.continues = selected(arguments.continues, run) != 0;
  ++progress.trip;
  for (int i = 0; i < arguments.states; ++i) {
    const auto [current, next] = (&after<Swap>(arguments))[i];
    char* const made = run.bases[next];
    run.bases[next] = run.bases[current];
    run.bases[current] = made;
  }
  cudaGraphSetConditional(run.token, progress.continues != 0 && progress.trip < progress.end && !is_stopped);
}

}  // namespace supple::cuda
