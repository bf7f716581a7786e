#include "cpu/matrix/pool.hpp"

#include <fmt/core.h>

namespace supple::cpu {
namespace {

float taps_within_padding(const Windows& windows, const Span& span) {
  float taps = 1;
  for (int64_t index = 0; index < windows.rank(); ++index) {
    const math::Window& axis = windows[index];
    const int64_t start = span.axes[index].output * axis.stride - axis.pad_before;
    taps *= static_cast<float>(taps_below(axis, start, axis.input + axis.pad_after));
  }
  return taps;
}

}  // namespace

Pool::Args Pool::bind(const Parameters& pool, runtime::Binder& binder) const {
  const Windows windows(pool.windows, binder);
  return {&pool, &code_, windows, SpanSchedule(windows, pool.batch, pool.channels, threads_, binder)};
}

void Pool::launch(const Args& args, Stream& stream) {
  const Parameters& pool = *args.pool;
  float* output = stream.resolve<float>(pool.output);
  const auto visit = [&](const Span& span, const SpanInput& input) {
    if (pool.pooling == math::Pooling::max) return args.code->take_max(input, output);
    const bool inside_only = pool.pooling == math::Pooling::average;
    args.code->take_average(
        input, inside_only ? static_cast<float>(input.taps.size()) : taps_within_padding(args.windows, span),
        output);
  };
  args.schedule.run(args.windows, stream.resolve<const float>(pool.input), pool.channels, stream, visit,
                    [](Range) {});
}

std::string Pool::describe(const Args& args) {
  constexpr const char* names[] = {"max", "average", "average_with_padding"};
  return fmt::format("{} batch={} channels={} {} tasks={}", names[static_cast<int>(args.pool->pooling)],
                     args.pool->batch, args.pool->channels, args.windows.describe(),
                     args.schedule.task_count());
}

}  // namespace supple::cpu
