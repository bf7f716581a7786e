#include "cpu/matrix/conv.hpp"

#include <fmt/core.h>

#include "cpu/matrix/product.hpp"

namespace supple::cpu {
namespace {

GroupShape group_of(const math::Conv& conv) {
  return {conv.input_channels / conv.groups, conv.output_channels / conv.groups};
}

bool is_channelwise(int64_t groups, GroupShape group, const Tiles& tiles) {
  return groups > 1 && group.outputs > 0 && group.fits_in(tiles.lanes);
}

const Conv::ChangingFilter* plan_filter(const math::Conv& conv, int64_t groups, const Tiles& tiles,
                                        runtime::Binder& binder) {
  const int64_t rank = conv.windows.size + 2;
  int64_t* sizes = binder.table<int64_t>(rank);
  sizes[0] = conv.output_channels;
  sizes[1] = group_of(conv).inputs;
  std::ranges::transform(conv.windows, sizes + 2, &math::Window::size);
  const PanelLayout layout(tiles, {sizes, rank}, conv.filter.strides, groups);
  return new (binder.table<Conv::ChangingFilter>(1))
      Conv::ChangingFilter{layout, binder.scratch(layout.panel_count() * int64_t{sizeof(Panel)}),
                           binder.scratch(layout.size_in_bytes())};
}

std::span<const Panel> pack_filter(const Conv::ChangingFilter& filter, math::Address source, Stream& stream) {
  float* packed = stream.resolve<float>(filter.packed);
  filter.layout.pack(stream.resolve<const std::byte>(source), packed, stream.pool());
  Panel* panels = stream.resolve<Panel>(filter.panels);
  const int64_t count = filter.layout.panel_count();
  for (int64_t index = 0; index < count; ++index) panels[index] = filter.layout.panel(index, packed);
  return {panels, panels + count};
}

}  // namespace

Conv::Conv(const Parameters& conv, Device& device)
    : tiles_(Tiles::chosen()),
      channelwise_(Channelwise::chosen()),
      threads_(device.pool().size()),
      epilogue_(conv.epilogue) {
  if (conv.weights.weight == nullptr) return;
  // First, while the weight still has its own bytes.
  winograd_ = Winograd::prepare(conv, tiles_, device);
  const GroupShape group{conv.weights.sizes[1], conv.weights.sizes[0] / conv.groups};
  weights_.append(conv.weights, is_channelwise(conv.groups, group, tiles_) ? 1 : conv.groups, tiles_, device);
}

Conv::Args Conv::bind(const Parameters& conv, runtime::Binder& binder) const {
  const GroupShape group = group_of(conv);
  Args args{&conv, this, Windows(conv.windows, binder), epilogue_.bind(conv.epilogue)};
  args.is_channelwise = is_channelwise(conv.groups, group, tiles_);
  if (conv.weights.weight == nullptr) {
    args.filter = plan_filter(conv, args.is_channelwise ? 1 : conv.groups, tiles_, binder);
  }
  if (args.is_channelwise) {
    args.spans = {args.windows, conv.batch, conv.output_channels * group.inputs, threads_, binder};
    return args;
  }
  args.schedule = {{.rows = conv.batch * args.windows.outputs_per_item(),
                    .columns = conv.groups * tiles_.padded(group.outputs),
                    .depth = args.windows.used_taps() * group.inputs,
                    .panels = conv.groups * divide_up(group.outputs, tiles_.panel_columns)},
                   threads_};
  args.patches = {conv, args.windows, binder, args.schedule.threads(), args.schedule.most_rows()};
  if (winograd_) args.winograd = winograd_->bind(conv, args.windows, threads_, binder);
  return args;
}

void Conv::launch(const Args& args, Stream& stream) {
  const Parameters& conv = *args.conv;
  const Conv& kernel = *args.kernel;
  const std::span<const Panel> panels = args.filter != nullptr
                                            ? pack_filter(*args.filter, conv.filter.address, stream)
                                            : kernel.weights_.panels();
  const float* input = stream.resolve<const float>(conv.input);
  const Output output({stream.resolve<float>(conv.output), conv.output_channels},
                      stream.resolve<const float>(conv.bias), args.epilogue, stream);
  if (args.is_channelwise) {
    const GroupShape group = group_of(conv);
    args.spans.run(
        args.windows, input, conv.input_channels, stream,
        [&](const Span&, const SpanInput& span) {
          kernel.channelwise_.convolve(span, group, panels, output);
        },
        [&](Range positions) {
          output.run_tape(positions, {0, conv.output_channels});
        });
    return;
  }
  if (args.winograd != nullptr && kernel.winograd_->run(*args.winograd, input, output, stream)) return;
  args.schedule.run(stream.pool(), [&](const Schedule::Task& task) {
    const Left patches = args.patches.gather(args.windows, input, task.rows, stream, task.thread);
    multiply(kernel.tiles_, patches, panels, task.panels, output, task.rows.begin);
  });
}

std::string Conv::describe(const Args& args) {
  const Parameters& conv = *args.conv;
  const std::string method = args.is_channelwise        ? "channelwise"
                             : args.winograd != nullptr ? args.kernel->winograd_->describe()
                                                        : "direct";
  const Schedule& schedule = args.winograd != nullptr ? args.winograd->schedule : args.schedule;
  return fmt::format(
      "batch={} inputs={} outputs={} groups={} {} constant={} bias={} epilogue={} method={} tasks={}",
      conv.batch, conv.input_channels, conv.output_channels, conv.groups, args.windows.describe(),
      args.filter == nullptr, bool{conv.bias}, args.epilogue.describe(), method,
      args.is_channelwise ? args.spans.task_count() : schedule.task_count());
}

}  // namespace supple::cpu
