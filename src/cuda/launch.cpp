#include "cuda/launch.hpp"

namespace supple::cuda {

void launch(const Step& step, const std::byte* arguments, const Run& run, CUstream stream, bool overlaps) {
  CUlaunchAttribute overlap{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{step.grid.x, step.grid.y,       step.grid.z, step.threads, 1,
                              1,           step.shared_bytes, stream,      &overlap,     overlaps ? 1U : 0U};
  void* parameters[] = {static_cast<void*>(&arguments), const_cast<Run*>(&run)};
  check(cuLaunchKernelEx(&config, step.function->handle, parameters, nullptr), "launching a kernel");
}

GraphHandle capture(CUcontext context, CUstream stream, const std::function<void()>& queue) {
  // Relaxed, so that other threads may allocate meanwhile.
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), "starting to capture");
  CUgraph graph = nullptr;
  try {
    queue();
  } catch (...) {
    if (cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS) cuGraphDestroy(graph);
    throw;
  }
  check(cuStreamEndCapture(stream, &graph), "capturing");
  return {graph, {context}};
}

ExecutableHandle instantiate(CUcontext context, CUgraph graph) {
  CUgraphExec executable = nullptr;
  check(cuGraphInstantiate(&executable, graph, 0), "making a graph");
  return {executable, {context}};
}

}  // namespace supple::cuda
