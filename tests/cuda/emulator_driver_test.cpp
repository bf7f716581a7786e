// The emulator orders work as loosely as the driver may, and refuses what the driver refuses.

#include <thread>

#include "emulator_rig.hpp"

namespace {

constexpr const char* kernels = R"(
  extern "C" __device__ void cudaGraphSetConditional(unsigned long long, unsigned);
  KERNEL append(int* y, int digit) { *y = *y * 10 + digit; }
  KERNEL note(volatile int* y, int digit) { *y = *y * 10 + digit; }
  KERNEL count(volatile int* y, unsigned long long handle) { cudaGraphSetConditional(handle, ++y[0] != y[1] && !y[2]); }
)";

template <class... Arguments>
CUgraphNode add_kernel(CUgraph graph, const std::vector<CUgraphNode>& after, CUfunction kernel,
                       Arguments... arguments) {
  void* pointers[] = {static_cast<void*>(&arguments)...};
  CUgraphNodeParams parameters{.type = CU_GRAPH_NODE_TYPE_KERNEL};
  parameters.kernel = {kernel, 1, 1, 1, 1, 1, 1, 0, pointers};
  CUgraphNode node = nullptr;
  EXPECT_OK(cuGraphAddNode(&node, graph, after.data(), nullptr, after.size(), &parameters));
  return node;
}

TEST_F(Emulator, WorkRunsOnlyWhenItIsWaitedFor) {
  CUfunction append = function(compile(kernels), "append");
  int* y = pinned<int>(1).data();
  CUevent event = nullptr;
  CUstream other = nullptr;
  ASSERT_OK(cuEventCreate(&event, 0));
  ASSERT_OK(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
  ASSERT_OK(launch(append, 1, 1, y, 1));
  ASSERT_OK(cuEventRecord(event, stream));
  ASSERT_OK(launch(append, 1, 1, y, 2));
  ASSERT_OK(cuStreamSynchronize(other));
  EXPECT_EQ(*y, 0);
  ASSERT_OK(cuStreamWaitEvent(other, event, 0));
  ASSERT_OK(cuStreamSynchronize(other));
  EXPECT_EQ(*y, 1);
  ASSERT_OK(cuCtxSynchronize());
  EXPECT_EQ(*y, 12);
}

TEST_F(Emulator, APageableSourceIsReadAtOnceAndAPinnedOneLate) {
  CUdeviceptr memory = 0;
  ASSERT_OK(cuMemAlloc(&memory, 12));
  int pageable = 1;
  int& late = pinned<int>(1)[0];
  ASSERT_OK(cuMemcpyHtoDAsync(memory, &pageable, 4, stream));
  ASSERT_OK(cuMemcpyHtoDAsync(memory + 4, &late, 4, stream));
  pageable = late = 2;
  std::vector<int> result(3);
  ASSERT_OK(cuMemcpyDtoHAsync(result.data(), memory, 12, stream));
  EXPECT_EQ(result, (std::vector{1, 2, -1}));
}

TEST_F(Emulator, IndependentNodesRunLatestFirstAndMayShareOnlyWhatIsVolatile) {
  CUmodule module = compile(kernels);
  int* y = pinned<int>(1).data();
  const auto run_fork = [&](CUfunction kernel) {
    CUgraph graph = nullptr;
    EXPECT_OK(cuGraphCreate(&graph, 0));
    CUgraphNode first = add_kernel(graph, {}, kernel, y, 1);
    add_kernel(graph, {first}, kernel, y, 2);
    add_kernel(graph, {first}, kernel, y, 3);
    CUgraphExec executable = nullptr;
    EXPECT_OK(cuGraphInstantiate(&executable, graph, 0));
    EXPECT_OK(cuGraphDestroy(graph));
    EXPECT_OK(cuGraphLaunch(executable, stream));
    return cuStreamSynchronize(stream);
  };
  ASSERT_OK(run_fork(function(module, "note")));
  EXPECT_EQ(*y, 132);
  EXPECT_EQ(run_fork(function(module, "append")), CUDA_ERROR_LAUNCH_FAILED);
}

TEST_F(Emulator, ALoopOnTheDeviceEndsByItselfOrByAFlag) {
  CUgraph graph = nullptr;
  ASSERT_OK(cuGraphCreate(&graph, 0));
  CUgraphConditionalHandle handle = 0;
  ASSERT_OK(cuGraphConditionalHandleCreate(&handle, graph, context, 1, CU_GRAPH_COND_ASSIGN_DEFAULT));
  CUgraphNodeParams loop{.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
  loop.conditional = {handle, CU_GRAPH_COND_TYPE_WHILE, 1, nullptr, context};
  CUgraphNode node = nullptr;
  ASSERT_OK(cuGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
  int* y = pinned<int>(3).data();
  add_kernel(loop.conditional.phGraph_out[0], {}, function(compile(kernels), "count"), y, handle);
  CUgraphExec executable = nullptr;
  ASSERT_OK(cuGraphInstantiate(&executable, graph, 0));
  y[1] = 7;
  ASSERT_OK(cuGraphLaunch(executable, stream));
  ASSERT_OK(cuStreamSynchronize(stream));
  EXPECT_EQ(y[0], 7);
  ASSERT_OK(cuGraphLaunch(executable, stream));
  EXPECT_EQ(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  y[2] = 1;
  EXPECT_OK(cuStreamQuery(stream));
}

TEST_F(Emulator, ACaptureRunsNothingAndFailsIfSynchronized) {
  CUfunction append = function(compile(kernels), "append");
  int* y = pinned<int>(1).data();
  CUgraph graph = nullptr;
  ASSERT_OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  EXPECT_EQ(cuStreamSynchronize(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  ASSERT_OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  for (const int digit : {1, 2}) ASSERT_OK(launch(append, 1, 1, y, digit));
  ASSERT_OK(cuStreamEndCapture(stream, &graph));
  CUgraphExec executable = nullptr;
  ASSERT_OK(cuGraphInstantiate(&executable, graph, 0));
  for (int i = 0; i < 2; ++i) ASSERT_OK(cuGraphLaunch(executable, stream));
  ASSERT_OK(cuStreamSynchronize(stream));
  EXPECT_EQ(*y, 1212);
}

TEST_F(Emulator, LimitsAreEnforced) {
  CUfunction k = function(compile("KERNEL __launch_bounds__(128) k() {}"));
  EXPECT_TRUE(says(run(k, 1, 129), "blocks of (129, 1, 1)"));
  EXPECT_TRUE(says(run(k, 0, 1), "grid of (0, 1, 1)"));
  shared_bytes = 64 * 1024;
  EXPECT_TRUE(says(run(k, 1, 1), "dynamic shared memory"));
  ASSERT_OK(cuFuncSetAttribute(k, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes));
  EXPECT_EQ(run(k, 1, 1), "");

  CUdeviceptr memory = 0;
  const uint64_t before = supple_emulator_set_memory(supple_emulator_count("live_bytes") + 100);
  EXPECT_EQ(cuMemAlloc(&memory, 101), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_OK(cuMemAlloc(&memory, 100));
  supple_emulator_set_memory(before);
  std::thread([&] { EXPECT_EQ(cuMemFree(memory), CUDA_ERROR_INVALID_CONTEXT); }).join();
}

TEST_F(Emulator, ACubinLoadsButDoesNotRun) {
  CUmodule module = compile("KERNEL k() {}", true);
  CUfunction missing = nullptr;
  EXPECT_EQ(cuModuleGetFunction(&missing, module, "other"), CUDA_ERROR_NOT_FOUND);
  EXPECT_EQ(launch(function(module), 1, 1), CUDA_ERROR_NOT_SUPPORTED);
}

}  // namespace
