#include "cpu/matrix/pool.hpp"

#include <fmt/core.h>

namespace supple::cpu {

Pool::Pool(const Parameters& /*pool*/, Device& device)
    : tiles_(Tiles::chosen()), channelwise_(Channelwise::chosen()), threads_(device.pool().size()) {}

Pool::Args Pool::bind(const Parameters& pool, runtime::Binder& binder) const {
  return {&pool,
          this,
          {{pool.windows, binder}, pool.batch, {pool.channels, pool.channels}, tiles_, threads_, binder}};
}

void Pool::launch(const Args& args, Stream& stream) {
  const Parameters& pool = *args.pool;
  const Pool& kernel = *args.kernel;
  const Rows<float> output{stream.resolve<float>(pool.output), pool.channels};
  args.spans.run(stream.resolve<const float>(pool.input), stream,
                 [&](const SpanBlock& block, const Schedule::Task& task) {
                   for (int64_t panel = task.panels.begin; panel < task.panels.end; ++panel) {
                     kernel.channelwise_.pool(block, pool.pooling,
                                              kernel.tiles_.columns_of({panel, panel + 1}, pool.channels),
                                              output);
                   }
                 });
}

std::string Pool::describe(const Args& args) {
  constexpr const char* names[] = {"max", "average", "average_with_padding"};
  return fmt::format("{} batch={} channels={} {} tasks={}", names[static_cast<int>(args.pool->pooling)],
                     args.pool->batch, args.pool->channels, args.spans.windows().describe(),
                     args.spans.schedule().task_count());
}

}  // namespace supple::cpu
