#pragma once

#include <cuda.h>
#include <gtest/gtest.h>
#include <nvrtc.h>

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "emulator.h"

#define ASSERT_OK(call) ASSERT_EQ(call, CUDA_SUCCESS)
#define EXPECT_OK(call) EXPECT_EQ(call, CUDA_SUCCESS)

/// A context and a stream on the emulated GPU.
class Emulator : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(cuInit(0));
    ASSERT_OK(cuDevicePrimaryCtxRetain(&context, 0));
    ASSERT_OK(cuCtxSetCurrent(context));
    ASSERT_OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  }
  void TearDown() override { supple_emulator_recover(); }

  /// Compiles CUDA C++ in which KERNEL starts a kernel.
  static CUmodule compile(const std::string& source, bool cubin = false) {
    const std::string text = "#define KERNEL extern \"C\" __global__ void\n" + source;
    const char* options[] = {cubin ? "-arch=sm_90" : "-arch=compute_90", "--device-int128",
                             "-I" CUDA_HEADERS};
    nvrtcProgram program = nullptr;
    nvrtcCreateProgram(&program, text.c_str(), "test.cu", 0, nullptr, nullptr);
    const bool compiled = nvrtcCompileProgram(program, std::size(options), options) == NVRTC_SUCCESS;
    size_t size = 0;
    (!compiled ? nvrtcGetProgramLogSize : cubin ? nvrtcGetCUBINSize : nvrtcGetPTXSize)(program, &size);
    std::string output(size, '\0');
    (!compiled ? nvrtcGetProgramLog : cubin ? nvrtcGetCUBIN : nvrtcGetPTX)(program, output.data());
    nvrtcDestroyProgram(&program);
    EXPECT_TRUE(compiled) << output;
    CUmodule module = nullptr;
    EXPECT_OK(cuModuleLoadData(&module, output.data()));
    return module;
  }

  static CUfunction function(CUmodule module, const char* name = "k") {
    CUfunction found = nullptr;
    EXPECT_OK(cuModuleGetFunction(&found, module, name));
    return found;
  }

  /// Memory that both the test and its kernels can reach.
  template <class T>
  static std::span<T> pinned(size_t count) {
    void* memory = nullptr;
    EXPECT_OK(cuMemHostAlloc(&memory, count * sizeof(T), 0));
    const std::span values(static_cast<T*>(memory), count);
    std::ranges::fill(values, T{});
    return values;
  }

  template <class... Arguments>
  CUresult launch(CUfunction kernel, unsigned blocks, unsigned threads, Arguments... arguments) {
    void* pointers[] = {static_cast<void*>(&arguments)..., nullptr};
    CUlaunchAttribute attribute{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    attribute.value.programmaticStreamSerializationAllowed = programmatic;
    const CUlaunchConfig configuration{blocks, 1, 1, threads, 1, 1, shared_bytes, stream, &attribute, 1};
    return cuLaunchKernelEx(&configuration, kernel, pointers, nullptr);
  }

  /// Launches and waits. Returns the driver's account of what went wrong, or nothing.
  template <class... Arguments>
  std::string run(CUfunction kernel, unsigned blocks, unsigned threads, Arguments... arguments) {
    CUresult result = launch(kernel, blocks, threads, arguments...);
    if (result == CUDA_SUCCESS) result = cuStreamSynchronize(stream);
    const char* text = "";
    if (result != CUDA_SUCCESS) cuGetErrorString(result, &text);
    supple_emulator_recover();
    return text;
  }

  CUcontext context = nullptr;
  CUstream stream = nullptr;
  unsigned shared_bytes = 0;
  bool programmatic = false;
};

inline testing::AssertionResult says(const std::string& text, const char* part) {
  return testing::AssertionResult(text.find(part) != std::string::npos) << "the text is \"" << text << '"';
}
