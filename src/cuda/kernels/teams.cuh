#pragma once

// How the threads of a block combine their values. All of them must make each call.

#include "cuda/kernels/basics.cuh"

namespace supple::cuda {

inline constexpr unsigned whole_warp = ~0U;

/// Gives each thread the combination over its team: `team` neighbours in a warp, or else the whole block.
template <class T>
T combine_team(T value, int team, T identity, const auto& combine) {
  for (int distance = least(team, warp_size) / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(whole_warp, value, distance));
  if (team <= warp_size) return value;
  __shared__ T of_warps[warp_size];
  const int lane = threadIdx.x % warp_size;
  __syncthreads();
  if (lane == 0) of_warps[threadIdx.x / warp_size] = value;
  __syncthreads();
  value = lane < team / warp_size ? of_warps[lane] : identity;
#pragma unroll
  for (int distance = warp_size / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(whole_warp, value, distance));
  return value;
}

template <class T>
T sum_team(T value, int team) {
  return combine_team(value, team, T(0), [](T a, T b) { return a + b; });
}

struct Tally {
  int before;  ///< Among the threads with lower numbers.
  int total;
};

/// Counts the block's threads for which `holds`.
inline Tally tally(bool holds) {
  __shared__ int of_warps[warp_size];
  const unsigned votes = __ballot_sync(whole_warp, holds);
  const int warp = threadIdx.x / warp_size;
  __syncthreads();
  if (threadIdx.x % warp_size == 0) of_warps[warp] = __popc(votes);
  __syncthreads();
  Tally counts{__popc(votes & ((1U << threadIdx.x % warp_size) - 1)), 0};
  for (int other = 0; other < blockDim.x / warp_size; ++other) {
    if (other < warp) counts.before += of_warps[other];
    counts.total += of_warps[other];
  }
  return counts;
}

}  // namespace supple::cuda
