#pragma once

#include "cuda/kernels/status.hpp"
#include "cuda/kernels/tape.cuh"
#include "cuda/kernels/teams.cuh"

namespace supple::cuda {

inline const FloatView& next(const FloatView& view) {
  return *reinterpret_cast<const FloatView*>(&after<ViewAxis>(view) + view.rank);
}

template <class T>
std::uint32_t scan_share(const FloatView& view, const Run& run, int64_t thread, int64_t threads) {
  const T* const data = run.resolve<const T>(view.address);
  const ViewAxis* const axes = &after<ViewAxis>(view);
  std::uint32_t kinds = 0;
  if (view.rank == 1 && axes->stride == 1) {
    constexpr int count = 16 / sizeof(T);
    for (int64_t i = thread * count; i < view.elements; i += threads * count) {
      for (const T x : load<count>(data + i, 1, least<int64_t>(view.elements - i, count)).values)
        kinds |= kind_of(x);
    }
    return kinds;
  }
  for (int64_t i = thread; i < view.elements; i += threads) {
    int64_t offset = 0;
    for (int64_t axis = 0, rest = i; axis < view.rank; ++axis) {
      const int64_t outer = rest / axes[axis].size;
      offset += (rest - outer * axes[axis].size.size) * axes[axis].stride;
      rest = outer;
    }
    kinds |= kind_of(data[offset]);
  }
  return kinds;
}

/// The kinds of value, not finite, in this thread's share of a view.
inline std::uint32_t scan_any_share(const FloatView& view, const Run& run, int block, int blocks) {
  const int64_t thread = int64_t{block} * usual_threads + threadIdx.x;
  const int64_t threads = int64_t{blocks} * usual_threads;
  switch (view.address.type) {
    case DataType::float16: return scan_share<Float16>(view, run, thread, threads);
    case DataType::bfloat16: return scan_share<BFloat16>(view, run, thread, threads);
    case DataType::float32: return scan_share<float>(view, run, thread, threads);
    case DataType::float64: return scan_share<double>(view, run, thread, threads);
    default: return 0;
  }
}

/// Likewise, in this block's.
inline __noinline__ std::uint32_t scan(const FloatView& view, Run run, int block, int blocks) {
  return combine_team(scan_any_share(view, run, block, blocks), usual_threads, 0U,
                      [](std::uint32_t a, std::uint32_t b) { return a | b; });
}

/// Returns whether this block is the last, which then has the kinds that all have found.
inline bool pool_kinds(Control& control, std::uint32_t& kinds) {
  __shared__ std::uint32_t pooled;
  bool is_last = false;
  if (threadIdx.x == 0) {
    if (kinds != 0) atomicOr(&control.kinds_found, kinds);
    __threadfence();
    is_last = atomicInc(&control.blocks_done, gridDim.x - 1) == gridDim.x - 1;
    __threadfence();
    if (is_last) pooled = atomicExch(&control.kinds_found, 0);
  }
  if (__syncthreads_or(is_last) == 0) return false;
  kinds = pooled;
  return true;
}

/// Several blocks share only the scans of what a kernel stored. The rest is rare, and one does it.
inline void settle(const SettleArguments& arguments, const Run& run) {
  const auto [count, operands, constant_kinds, ends_findings] = arguments;
  const SettledResult* const results = &after<SettledResult>(arguments);
  const auto* const views = reinterpret_cast<const FloatView*>(results + count);
  math::FloatStatus& status = *run.status;
  enter();
  std::uint32_t kinds = 0;
  const auto look = [&](bool stored, const auto& find) {
    const FloatView* view = views;
    for (int i = 0; i < count; ++i, view = &next(*view)) {
      if ((results[i].source == math::Evidence::scan) == stored)
        kinds |= (find(*view, results[i]) & results[i].watch) << i * bits_per_result;
    }
    return view;
  };
  const FloatView* operand = look(true, [&](const FloatView& view, const SettledResult&) {
    return scan(view, run, blockIdx.x, gridDim.x);
  });
  if (gridDim.x > 1 && !pool_kinds(*run.control, kinds)) return;
  if (kinds == 0 && !status.findings.any) return;

  const std::uint32_t doubts = status.findings.doubts;
  look(false, [&](const FloatView& view, const SettledResult& result) {
    return doubts != 0 && result.source == math::Evidence::scan_if_doubted ? scan(view, run, 0, 1) : doubts;
  });
  std::uint32_t operand_kinds = constant_kinds;
  for (int i = 0; kinds != 0 && i < operands; ++i, operand = &next(*operand))
    operand_kinds |= scan(*operand, run, 0, 1);
  __syncthreads();
  if (threadIdx.x != 0) return;

  // A kernel's own sums come first, then its tape, then what it stored.
  const auto judge = [&](bool stored) {
    for (int i = 0; i < count; ++i) {
      const std::uint32_t found = kinds >> i * bits_per_result & math::non_finite;
      if (found != 0 && (results[i].source == math::Evidence::scan) == stored)
        math::settle_results(status, results[i].origin, found, operand_kinds);
    }
  };
  judge(false);
  if (ends_findings != 0) math::settle_findings(status);
  judge(true);
}

/// For results that only raise the alarm.
inline void screen(const SettleArguments& arguments, const Run& run) {
  const int count = arguments.results;
  const SettledResult* const results = &after<SettledResult>(arguments);
  const auto* view = reinterpret_cast<const FloatView*>(results + count);
  enter();
  for (int i = 0; i < count; ++i, view = &next(*view)) {
    if ((scan_any_share(*view, run, blockIdx.x, gridDim.x) & results[i].watch) != 0) raise_alarm(run);
  }
}

inline void get_float_status(const math::GetStatus& get, const Run& run) {
  enter();
  run.resolve<std::uint32_t>(get.output)[threadIdx.x] =
      threadIdx.x == 0 ? run.status->bits[get.debug ? 1 : 0] : 0;
}

inline void clear_float_status(const math::ClearStatus& clear, const Run& run) {
  enter();
  run.status->clear(clear.debug);
}

}  // namespace supple::cuda
