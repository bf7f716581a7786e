// The emulator computes what a GPU does, and catches what a GPU lets pass.

#include <bit>
#include <cmath>
#include <random>

#include "emulator_rig.hpp"

namespace {

TEST_F(Emulator, LibraryMathsMatchesTheHosts) {
  CUfunction k = function(compile(R"(
    template <class T> __device__ void all(T x, double* y) {
      const T results[] = {sin(x), tan(x), exp(x / 100000), log(abs(x)), pow(abs(x), T(0.3)), erf(x), tanh(x),
                           atan(x), fmod(x, T(0.7)), rint(x), sqrt(abs(x)), 1 / x};
      for (int i = 0; i < 12; ++i) y[i] = results[i];
    }
    KERNEL k(const float* x, double* y) {
      all<float>(x[threadIdx.x], y + 24 * threadIdx.x);
      all<double>(x[threadIdx.x] * 1024.0 * (threadIdx.x == 39 ? 4096 : 1), y + 24 * threadIdx.x + 12);
    })"));
  const auto x = pinned<float>(40);
  const auto y = pinned<double>(40 * 24);
  for (int i = 0; i < 40; ++i) x[i] = std::pow(-1.7F, i - 15);
  ASSERT_EQ(run(k, 1, 40, x.data(), y.data()), "");
  for (int i = 0; i < 80; ++i) {
    const bool wide = i % 2 == 1;
    const double v = wide ? x[i / 2] * 1024.0 * (i == 79 ? 4096 : 1) : x[i / 2];
    const double expected[] = {std::sin(v),
                               std::tan(v),
                               std::exp(v / 100000),
                               std::log(std::abs(v)),
                               std::pow(std::abs(v), wide ? 0.3 : 0.3F),
                               std::erf(v),
                               std::tanh(v),
                               std::atan(v),
                               std::fmod(v, wide ? 0.7 : 0.7F),
                               std::rint(v),
                               std::sqrt(std::abs(v)),
                               1 / v};
    for (int j = 0; j < 12; ++j) {
      if (y[12 * i + j] == expected[j]) continue;
      EXPECT_NEAR(y[12 * i + j], expected[j], std::abs(expected[j]) * (wide ? 1e-15 : 5e-7))
          << j << " of " << v;
    }
  }
}

TEST_F(Emulator, IntegersAndConversionsGiveKnownAnswers) {
  // `n` is 1 and `f` is 1.0, which the compiler cannot know.
  const std::pair<const char*, int64_t> cases[] = {
      {"-7 * n / 2", -3},
      {"-7LL * n % (3 * n)", -1},
      {"(signed char)(200 * n)", -56},
      {"(short)(-32768 * n) >> (3 * n)", -4096},
      {"__umul64hi(~0ULL * n, 6)", 5},
      {"__mulhi(-n, 5)", -1},
      {"(long long)(((__int128)n << 64) - n >> 33)", 0x7fffffff},
      {"__clzll(n) + __popc(255 * n) + __ffs(8 * n)", 75},
      {"__brev(n)", 0x80000000},
      {"__byte_perm(0x33221100 * n, 0x77665544, 0x7150)", 0x77115500},
      {"__funnelshift_r(0x10 * n, 3, 4 * n)", 0x30000001},
      {"__dp4a(-n, 0x01020304, 100)", 90},
      {"(int)(3e9f * f)", INT32_MAX},
      {"(int)((f - f) / (f - f))", 0},
      {"(unsigned long long)(1e19 * f) / 10", 1'000'000'000'000'000'000},
      {"__float2int_rn(2.5f * f) + 10 * __float2int_rd(-0.5f * f)", -8},
      {"__float_as_int(__fadd_ru(f, 1e-20f))", 0x3f800001},
      {"__float_as_int(__int2float_rz(0x7fffffff * n))", 0x4effffff},
      {"__float_as_int(__saturatef(7 * f))", 0x3f800000},
      {"__half_as_ushort(__float2half(65520 * f))", 0x7c00},
      {"__half_as_ushort(__float2half_rz(1e9f * f))", 0x7bff},
      {"__half_as_ushort(__float2half(-0x1.8p-24f * f))", 0x8002},
      {"__half_as_ushort(__float2half(0x1.002p0f * f))", 0x3c00},
      {"__bfloat16_as_ushort(__float2bfloat16(0x1.03p0f * f))", 0x3f82},
      {"__high2float(__hfma2(__floats2half2_rn(f, 3), __floats2half2_rn(5, 7 * f), __float2half2_rn(f)))",
       22},
      {"__low2float(__hgt2(__floats2half2_rn(f, 0), __float2half2_rn(0.5f)))", 1},
      {"table[n + 1] + twice({n, {2, 3}}).b[n]", 36},
  };
  std::string source = R"(
    #include <cuda_bf16.h>
    #include <cuda_fp16.h>
    __constant__ short table[] = {10, 20, 30};
    struct S { int a; long long b[2]; };
    __noinline__ __device__ S twice(S s) { s.b[s.a] *= 2; return s; }
    KERNEL k(long long* y, int n, float f) {)";
  for (const auto& [expression, answer] : cases) source += std::string("*y++ = ") + expression + ";\n";
  const auto y = pinned<int64_t>(std::size(cases));
  ASSERT_EQ(run(function(compile(source + "}")), 1, 1, y.data(), 1, 1.F), "");
  for (size_t i = 0; i < y.size(); ++i) EXPECT_EQ(y[i], cases[i].second) << cases[i].first;
}

TEST_F(Emulator, DivergedThreadsMeetAtShufflesAndBarriers) {
  CUfunction k = function(compile(R"(
    KERNEL k(int* y) {
      __shared__ int sums[3];
      int steps = 0;
      for (int n = threadIdx.x + 1; n != 1; ++steps) n = n % 2 ? 3 * n + 1 : n / 2;
      const int odd = __syncthreads_count(steps % 2);
      const int whole = __reduce_add_sync(~0u, steps);
      for (int d = 16; d > 0; d /= 2) steps += __shfl_down_sync(~0u, steps, d);
      if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = steps;
      __syncthreads();
      if (threadIdx.x < 3) atomicAdd(y, sums[threadIdx.x]);
      if (threadIdx.x % 32 == 5) atomicAdd(y + 1, whole);
      y[2] = odd;
    })"));
  int total = 0;
  int odd = 0;
  for (int start = 1; start <= 96; ++start) {
    int steps = 0;
    for (int n = start; n != 1; ++steps) n = n % 2 ? 3 * n + 1 : n / 2;
    total += steps;
    odd += steps % 2;
  }
  const auto y = pinned<int>(3);
  ASSERT_EQ(run(k, 5, 96, y.data()), "");
  EXPECT_EQ(std::vector(y.begin(), y.end()), (std::vector{5 * total, 5 * total, odd}));
}

TEST_F(Emulator, ThreadsAndBlocksCanSpinOnEachOther) {
  CUfunction k = function(compile(R"(
    KERNEL k(int* y) {
      while (atomicCAS(y, 0, 1) != 0) {}
      *(volatile int*)(y + 1) += 1;
      atomicExch(y, 0);
      while (*(volatile int*)(y + 1) < 12) {}
    })"));
  const auto y = pinned<int>(2);
  ASSERT_EQ(run(k, 3, 4, y.data()), "");
  EXPECT_EQ(y[1], 12);
}

TEST_F(Emulator, TensorCoresMatchPlainLoops) {
  CUfunction k = function(compile(R"(
    KERNEL k(const uint4* a, const uint4* b, float* c, bool waits) {
      __shared__ uint4 tile[48];
      const int lane = threadIdx.x;
      const unsigned base = __cvta_generic_to_shared(tile);
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(base + 16 * lane), "l"(a + lane));
      if (lane < 16) asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;"
                                  :: "r"(base + 512 + 16 * lane), "l"(b + lane), "r"(lane < 15 ? 16 : 0));
      asm volatile("cp.async.commit_group;");
      if (waits) asm volatile("cp.async.wait_group 0;");
      __syncwarp();
      unsigned x[4], y[2];
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(base + lane % 16 * 32 + lane / 16 * 16));
      asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                   : "=r"(y[0]), "=r"(y[1]) : "r"(base + 512 + lane % 16 * 16));
      float* d = c + lane / 4 * 8 + lane % 4 * 2;
      asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9},"
          "{%0, %1, %2, %3};" : "+f"(d[0]), "+f"(d[1]), "+f"(d[64]), "+f"(d[65])
          : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
    })"));
  std::mt19937 random(1);
  const auto a = pinned<uint16_t>(16 * 16);
  const auto b = pinned<uint16_t>(15 * 8);  // The last row is filled with zeros by cp.async.
  const auto c = pinned<float>(16 * 8);
  const auto value = [](uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); };
  for (const auto matrix : {a, b}) {
    for (uint16_t& bits : matrix)
      bits = std::bit_cast<uint32_t>(static_cast<float>(random() % 99) - 50) >> 16;
  }
  std::vector<float> expected(c.size());
  for (int i = 0; i < 16 * 8; ++i) {
    expected[i] = c[i] = i;
    for (int j = 0; j < 15; ++j) expected[i] += value(a[i / 8 * 16 + j]) * value(b[j * 8 + i % 8]);
  }
  ASSERT_EQ(run(k, 1, 32, a.data(), b.data(), c.data(), true), "");
  EXPECT_EQ(std::vector(c.begin(), c.end()), expected);
  ASSERT_EQ(run(k, 1, 32, a.data(), b.data(), c.data(), false), "");
  EXPECT_TRUE(std::isnan(c[0]));
}

TEST_F(Emulator, StrayAccessesAreCaught) {
  CUmodule module = compile(R"(
    KERNEL store(int* y) { y[threadIdx.x] = 1; }
    KERNEL share(int* y, int at, bool waits) {
      __shared__ int s[64];
      s[threadIdx.x + at] = at;
      if (waits) __syncthreads();
      y[0] = s[63 - threadIdx.x];
    }
    KERNEL add(int* y) { y[threadIdx.x / 64] += 1; }
    KERNEL stall() {
      if (threadIdx.x < 32) asm volatile("bar.sync 1;"); else __syncthreads();
    })");
  CUfunction store = function(module, "store");
  CUdeviceptr y = 0;
  ASSERT_OK(cuMemAlloc(&y, 40));
  EXPECT_EQ(run(store, 1, 10, y), "");
  const std::string overrun = run(store, 1, 11, y);
  EXPECT_TRUE(says(overrun, "4 bytes at offset 40 of an allocation of 40 bytes; in kernel store"));
  EXPECT_TRUE(says(overrun, "st.global"));
  EXPECT_TRUE(says(run(store, 1, 1, y + 2), "not aligned"));
  int pageable = 0;
  EXPECT_TRUE(says(run(store, 1, 1, &pageable), "neither device nor pinned"));
  EXPECT_EQ(run(function(module, "share"), 2, 64, y, 0, true), "");
  EXPECT_TRUE(
      says(run(function(module, "share"), 1, 64, y, 1, true), "offset 256 of 256 bytes of static shared"));
  EXPECT_TRUE(says(run(function(module, "share"), 1, 64, y, 0, false), "a race"));
  EXPECT_TRUE(says(run(function(module, "add"), 2, 1, y), "another block wrote"));
  EXPECT_TRUE(says(run(function(module, "add"), 1, 64, y), "another warp wrote"));
  EXPECT_TRUE(says(run(function(module, "stall"), 1, 64), "deadlock"));
  ASSERT_OK(cuMemFree(y));
  EXPECT_TRUE(says(run(store, 1, 1, y), "freed"));
}

TEST_F(Emulator, ADependentKernelMustWaitBeforeItReads) {
  CUfunction k = function(compile(R"(
    KERNEL k(const volatile int* x, int* y, bool early) {
      int value = early ? *x : 0;
      asm volatile("griddepcontrol.wait;" ::: "memory");
      *y = (early ? value : *x) + 1;
    })"));
  int* v = pinned<int>(3).data();
  programmatic = true;
  ASSERT_OK(launch(k, 1, 1, v, v + 1, true));
  EXPECT_EQ(run(k, 1, 1, v + 1, v + 2, false), "");
  EXPECT_EQ(v[2], 2);
  ASSERT_OK(launch(k, 1, 1, v, v + 1, false));
  EXPECT_EQ(run(k, 1, 1, v, v + 2, true), "");
  ASSERT_OK(launch(k, 1, 1, v, v + 1, false));
  EXPECT_TRUE(says(run(k, 1, 1, v + 1, v + 2, true), "before griddepcontrol.wait"));
}

TEST_F(Emulator, AnUnknownInstructionIsQuoted) {
  CUmodule module = nullptr;
  ASSERT_EQ(cuModuleLoadData(&module, ".version 9.0\n.target sm_90\n.entry k() {\n  pmevent 1;\n}"),
            CUDA_ERROR_INVALID_PTX);
  const char* text = nullptr;
  ASSERT_OK(cuGetErrorString(CUDA_ERROR_INVALID_PTX, &text));
  EXPECT_TRUE(says(text, "PTX line 4: pmevent 1;"));
}

}  // namespace
