#include "cpu/matrix/pool.hpp"

#include <fmt/core.h>

namespace supple::cpu {

Pool::Pool(const Parameters& /*pool*/, Device& device)
    : tiles_(Tiles::chosen()), channelwise_(Channelwise::chosen()), threads_(device.pool().size()) {}

Pool::Args Pool::bind(const Parameters& pool, runtime::Binder& binder) const {
  Args args{&pool,
            this,
            {{pool.windows, binder},
             pool.input.type,
             pool.batch,
             {pool.channels, pool.channels},
             tiles_,
             threads_,
             binder},
            {DataType::float32, pool.output.type}};
  if (args.narrow)
    args.results = {binder, threads_, args.spans.schedule().most_rows() * tiles_.panel_columns};
  return args;
}

void Pool::launch(const Args& args, Stream& stream) {
  const Parameters& pool = *args.pool;
  const Tiles& tiles = args.kernel->tiles_;
  args.spans.run(pool.input, stream, [&](const SpanBlock& block, const Schedule::Task& task) {
    for (int64_t panel = task.panels.begin; panel < task.panels.end; ++panel) {
      const Range channels = tiles.columns_of({panel, panel + 1}, pool.channels);
      void* output =
          stream.resolve<void>(pool.output.element(task.rows.begin * pool.channels + channels.begin));
      const Rows<float> results = args.narrow
                                      ? Rows<float>{args.results.of(stream, task.thread), tiles.panel_columns}
                                      : Rows<float>{static_cast<float*>(output), pool.channels};
      args.kernel->channelwise_.pool(block, pool.pooling, channels,
                                     results.from(-task.rows.begin, -channels.begin));
      if (args.narrow)
        args.narrow(results.data, results.stride, output, pool.channels, task.rows.size(), channels.size());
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
