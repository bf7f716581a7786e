#pragma once

// Several small kernels in one launch: see bundles.hpp.

#include "cuda/kernels/control.hpp"
#include "cuda/kernels/indexing.cuh"
#include "cuda/kernels/lines.cuh"
#include "cuda/kernels/map.cuh"
#include "cuda/kernels/moves.cuh"
#include "cuda/kernels/status.cuh"

namespace supple::cuda {

template <class... Bodies>
void bundle(const BundleArguments& bundle, Run run) {
  fetch_arguments(bundle, bundle.bytes - sizeof bundle);
  const Member* const members = &after<Member>(bundle);
  const int count = bundle.members;
  const int lane = threadIdx.x % warp_size;
  unsigned own = __ballot_sync(whole_warp, lane < count && members[lane].row == blockIdx.y);
#pragma unroll 1
  while (own != 0) {
    const Member member = members[__ffs(own) - 1];
    const void* const arguments = reinterpret_cast<const char*>(&bundle) + member.offset;
    run.token = member.token;
    int body = 0;
    ((body++ == member.body && (Bodies::run(arguments, run), true)) || ...);
    own &= own - 1;
    if (own != 0) __syncthreads();
  }
}

}  // namespace supple::cuda
