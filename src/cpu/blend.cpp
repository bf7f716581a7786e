#include <fmt/core.h>

#include "cpu/block_copy.hpp"
#include "cpu/kernels.hpp"
#include "cpu/matrix/scratch.hpp"
#include "cpu/matrix/tile.hpp"
#include "cpu/parallel.hpp"
#include "math/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/blend.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.hpp"

#ifndef SUPPLE_CPU_BLEND_ONCE
#define SUPPLE_CPU_BLEND_ONCE
namespace supple::cpu {

/// Some positions of `width` lines, which lie side by side or else one after another.
struct BlendBlock {
  const math::Blend& blend;
  const void* input;
  int64_t width;
  const int64_t* indices;  ///< From the first position on, as the weights and the output are.
  const void* weights;
  int64_t positions;
  void* output;
};

using BlendLoop = void (*)(const BlendBlock& block);

/// So many lines that lie one after another share the reading of each tap.
constexpr int64_t most_lines_apart = 4;

}  // namespace supple::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

/// `last` is the number of elements in the last vector.
template <int vectors, class Tag, class T>
HWY_INLINE void blend_vectors(Tag tag, const math::Blend& blend, const T* input, int64_t width,
                              const int64_t* indices, const T* weights, T* output, int64_t last) {
  constexpr int64_t all = hn::MaxLanes(tag);
  hn::Vec<Tag> sums[vectors];
  for (auto& sum : sums) sum = hn::Zero(tag);
  for (int64_t tap = 0; tap < blend.taps; ++tap, indices += blend.count, weights += blend.count) {
    if (static_cast<std::uint64_t>(*indices) >= static_cast<std::uint64_t>(blend.lines.extent)) continue;
    const T* row = input + *indices * width;
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v)
      sums[v] = hn::MulAdd(hn::Set(tag, *weights),
                           load_some(tag, row + v * all, v + 1 < vectors ? all : last), sums[v]);
  }
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v) store_some(tag, sums[v], output + v * all, v + 1 < vectors ? all : last);
}

template <class T>
void blend_side_by_side(const BlendBlock& block) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t all = hn::MaxLanes(tag);
  const math::Blend blend = block.blend;
  const int64_t width = block.width;
  const auto* input = static_cast<const T*>(block.input);
  const auto* weights = static_cast<const T*>(block.weights);
  auto* output = static_cast<T*>(block.output);
  for (const int64_t *indices = block.indices, *end = indices + block.positions; indices != end;
       ++indices, ++weights, output += width) {
    int64_t i = 0;
    for (; i + 4 * all <= width; i += 4 * all)
      blend_vectors<4>(tag, blend, input + i, width, indices, weights, output + i, all);
    for (; i + all <= width; i += all)
      blend_vectors<1>(tag, blend, input + i, width, indices, weights, output + i, all);
    if (i < width) blend_vectors<1>(tag, blend, input + i, width, indices, weights, output + i, width - i);
  }
}

template <class T, int lines>
void blend_lines(const BlendBlock& block) {
  const hn::CappedTag<T, 1> tag;
  const int64_t count = block.blend.count, extent = block.blend.lines.extent, taps = block.blend.taps;
  const auto* input = static_cast<const T*>(block.input);
  const auto* weights = static_cast<const T*>(block.weights);
  const int64_t* indices = block.indices;
  auto* output = static_cast<T*>(block.output);
  for (int64_t position = 0, end = block.positions; position < end; ++position) {
    hn::Vec<decltype(tag)> sums[lines];
    SUPPLE_UNROLLED for (auto& sum : sums) sum = hn::Zero(tag);
    for (int64_t tap = position; tap < taps * count; tap += count) {
      if (static_cast<std::uint64_t>(indices[tap]) >= static_cast<std::uint64_t>(extent)) continue;
      const auto weight = hn::LoadU(tag, weights + tap);
      SUPPLE_UNROLLED for (int line = 0; line < lines; ++line) {
        sums[line] = hn::MulAdd(weight, hn::LoadU(tag, input + line * extent + indices[tap]), sums[line]);
      }
    }
    SUPPLE_UNROLLED for (int line = 0; line < lines; ++line) {
      hn::StoreU(sums[line], tag, output + line * count + position);
    }
  }
}

template <class T>
void blend_apart(const BlendBlock& block) {
  static constexpr BlendLoop of_width[most_lines_apart] = {blend_lines<T, 1>, blend_lines<T, 2>,
                                                           blend_lines<T, 3>, blend_lines<T, 4>};
  of_width[block.width - 1](block);
}

}  // namespace

BlendLoop find_blend_loop(DataType type, bool lie_apart) {
  if (lie_apart) return type == DataType::float32 ? blend_apart<float> : blend_apart<double>;
  return type == DataType::float32 ? blend_side_by_side<float> : blend_side_by_side<double>;
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(find_blend_loop);

namespace {

/// Lines whose elements are adjacent are transposed, this many at a time, so that they fill vectors.
constexpr int64_t band_lines = 16;
constexpr int64_t longest_band = 1 << 16;

class Blend {
 public:
  using Parameters = math::Blend;

  struct Args {
    const Parameters* blend;
    BlendLoop loop;
    BlockCopy transpose;  ///< Null unless it works in bands.
    Pieces lines;         ///< Of a group.
    Pieces positions;
    /// Whether threads share out the positions, and so each reads only its part of the taps.
    bool by_positions = false;
    PerThread<std::byte> band;
    LastBlock held;  ///< The lines in each thread's band.
  };

  Blend(const Parameters& /*blend*/, Device& device) : threads_(device.pool().size()) {}

  Args bind(const Parameters& blend, runtime::Binder& binder) const {
    const auto [outer, extent, inner] = blend.lines;
    const int64_t lines = outer / blend.groups;
    const int bytes = size_of(blend.input.type);
    const bool in_bands =
        inner == 1 && lines >= 4 && extent > 0 && extent <= std::min(longest_band, 4 * blend.count);
    const bool lie_apart = inner == 1 && !in_bands;
    Args args{&blend, SUPPLE_DISPATCH(find_blend_loop)(blend.input.type, lie_apart),
              in_bands ? block_copy(bytes) : nullptr,
              Pieces::up_to(in_bands    ? band_lines
                            : lie_apart ? most_lines_apart
                                        : 1,
                            lines, in_bands ? band_lines : 1),
              Pieces::up_to(std::clamp<int64_t>(4096 / inner, 1, 256), blend.count)};
    args.by_positions = lie_apart && args.positions.count > args.lines.count;
    if (!in_bands) return args;
    args.band = {binder, threads_, (extent + args.positions.step) * band_lines * bytes};
    args.held = {binder, threads_};
    return args;
  }

  static void launch(const Args& args, Stream& stream) {
    const Parameters& blend = *args.blend;
    const double terms = static_cast<double>(blend.lines.outer * blend.count * blend.lines.inner) *
                         static_cast<double>(blend.taps);
    if (args.transpose != nullptr) args.held.forget(stream, stream.pool().size());
    parallel_for(stream.pool(), blend.groups * args.lines.count * args.positions.count, 0.1 * terms,
                 [&](int64_t begin, int64_t end, int thread) {
                   for (int64_t task = begin; task < end; ++task) work(args, task, stream, thread);
                 });
  }

  static std::string describe(const Args& args) {
    const Parameters& blend = *args.blend;
    return fmt::format("{} outer={} extent={} inner={} count={} taps={} groups={}", name_of(blend.input.type),
                       blend.lines.outer, blend.lines.extent, blend.lines.inner, blend.count, blend.taps,
                       blend.groups);
  }

 private:
  static void work(const Args& args, int64_t task, const Stream& stream, int thread) {
    const Parameters& blend = *args.blend;
    const auto [outer, extent, inner] = blend.lines;
    const int64_t tasks_per_group = args.positions.count * args.lines.count;
    const int64_t group = task / tasks_per_group;
    task %= tasks_per_group;
    const Range positions =
        args.positions[args.by_positions ? task / args.lines.count : task % args.positions.count];
    const Range lines = args.lines[args.by_positions ? task % args.lines.count : task / args.positions.count];
    const int64_t line = group * args.lines.total + lines.begin;
    const int64_t first_tap = group * blend.taps * blend.count + positions.begin;
    const void* input = stream.resolve<const void>(blend.input.element(line * extent * inner));
    void* output = stream.resolve<void>(blend.output.element((line * blend.count + positions.begin) * inner));
    const auto run = [&](const void* from, int64_t width, void* to) {
      args.loop({blend, from, width, stream.resolve<const int64_t>(blend.indices.element(first_tap)),
                 stream.resolve<const void>(blend.weights.element(first_tap)), positions.size(), to});
    };
    if (args.transpose == nullptr) return run(input, inner * lines.size(), output);

    const int64_t width = lines.size();
    std::byte* band = args.band.of(stream, thread);
    std::byte* results = band + extent * band_lines * size_of(blend.input.type);
    if (args.held.change_to({line}, stream, thread))
      args.transpose(input, {1, extent}, band, {width, 1}, extent, width);
    run(band, width, results);
    args.transpose(results, {1, width}, output, {blend.count, 1}, width, positions.size());
  }

  int threads_;
};

}  // namespace

void add_blend_kernel(runtime::KernelRegistry& registry, Device& device) { registry.add<Blend>(device); }

}  // namespace supple::cpu
#endif
