#pragma once

// The driver's ways to launch. The GPU's context must be current.

#include "cuda/work.hpp"

namespace supple::cuda {

/// With `overlaps`, it may start before the kernel ahead of it has ended, which must be one of ours.
void launch(const Step& step, const std::byte* arguments, const Run& run, CUstream stream, bool overlaps);

/// What `queue` puts on the stream, as a graph. None of it runs.
GraphHandle capture(CUcontext context, CUstream stream, const std::function<void()>& queue);

ExecutableHandle instantiate(CUcontext context, CUgraph graph);

}  // namespace supple::cuda
