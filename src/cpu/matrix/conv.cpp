#include "cpu/matrix/conv.hpp"

#include <fmt/core.h>

#include <functional>
#include <numeric>

#include "cpu/amx/amx.hpp"
#include "cpu/matrix/hand_made.hpp"
#include "cpu/matrix/product.hpp"

namespace supple::cpu {
namespace {

GroupShape group_of(const math::Conv& conv) {
  return {conv.input_channels / conv.groups, conv.output_channels / conv.groups};
}

bool is_channelwise(int64_t groups, GroupShape group, const Tiles& tiles) {
  return groups > 1 && group.fits_in(tiles.lanes);
}

int64_t product_of(math::Array<int64_t> sizes, int64_t first) {
  return std::accumulate(sizes.begin() + first, sizes.end(), int64_t{1}, std::multiplies());
}

PanelLayout layout_of_filter(const math::Conv& conv, int64_t groups, const Tiles& tiles,
                             runtime::Binder& binder) {
  const int64_t rank = conv.windows.size + 2;
  int64_t* sizes = binder.table<int64_t>(rank);
  sizes[0] = conv.output_channels;
  sizes[1] = group_of(conv).inputs;
  std::ranges::transform(conv.windows, sizes + 2, &math::Window::size);
  return {tiles, {sizes, rank}, conv.filter.strides, groups, {conv.filter.address.type}};
}

}  // namespace

Conv::Conv(const Parameters& conv, Device& device)
    : tiles_(Tiles::chosen(device.prefetches())),
      channelwise_(Channelwise::chosen()),
      threads_(device.pool().size()),
      sparse_(tiles_, conv.weights.weight == nullptr ? 0 : product_of(conv.weights.sizes, 1)),
      epilogue_(conv.epilogue) {
  if (conv.weights.weight == nullptr) return;
  if (device.rearranges()) {
    fourier_ = Fourier::prepare(conv, device);
    mirrored_ = Mirrored::prepare(conv, tiles_, device);
  }
  if (mirrored_) return;
  const GroupShape group{conv.weights.sizes[1], conv.weights.sizes[0] / conv.groups};
  const bool channelwise = is_channelwise(conv.groups, group, tiles_);
  const bool in_pairs =
      !channelwise && tiles_.suits_pairs(conv.input.type, conv.weights.type, group.outputs, group.inputs);
  // First, while the weight still has its own bytes.
  rearranges_ = device.rearranges() && !channelwise && !is_hand_made(conv.weights, device);
  // Winograd's products are of float32, and save far less than AMX does.
  if (rearranges_ && !(in_pairs && amx::is_usable()))
    winograd_ = Winograd::prepare(conv, in_pairs ? 2 : 1, tiles_, device);
  weights_.append(conv.weights, channelwise ? 1 : conv.groups,
                  channelwise ? DataType::float32
                  : in_pairs  ? bfloat16_pairs
                              : conv.weights.type,
                  tiles_, device);
}

Conv::Args Conv::bind(const Parameters& conv, runtime::Binder& binder) const {
  const GroupShape group = group_of(conv);
  const bool channelwise = is_channelwise(conv.groups, group, tiles_);
  const Windows windows(conv.windows, binder);
  const Winograd::Plan* winograd = winograd_ ? winograd_->bind(conv, windows, threads_, binder) : nullptr;
  const Crossed::Plan* crossed = nullptr;
  const Sparse::Plan* sparse = nullptr;
  const auto plan_method = [&]() -> decltype(Args::method) {
    if (mirrored_) return mirrored_->bind(conv, windows, threads_, binder);
    if (channelwise) {
      return Spans(windows, conv.input.type, conv.batch,
                   {conv.input_channels, conv.output_channels, group.inputs}, tiles_, threads_, binder);
    }
    Schedule::Shape shape{.rows = conv.batch * windows.outputs_per_item(),
                          .columns = conv.groups * tiles_.padded(group.outputs),
                          .depth = windows.used_taps() * (group.inputs >> int{weights_.holds_pairs()}),
                          .panels = conv.groups * divide_up(group.outputs, tiles_.panel_columns)};
    // AMX reads only plain matrices, so the windows must be the input's own rows, or be copied whole.
    const bool has_rows =
        windows.is_pointwise() || (conv.groups == 1 && windows.used_taps() == windows.taps());
    shape.in_amx = weights_.holds_pairs() && has_rows && amx::suits(shape.rows, shape.depth);
    int64_t elements = conv.batch * group.inputs;
    for (const math::Window& window : conv.windows) elements *= window.input;
    const bool may_skip = conv.expects_zeros && conv.groups == 1 && elements > 0 &&
                          sparse_.suits(weights_.panels(), group.inputs, shape);
    if (rearranges_ && winograd == nullptr && windows.used_taps() == windows.taps() &&
        !is_half(conv.output.type))
      crossed = crossed_.bind(weights_.panels(), shape, threads_, binder);
    const Schedule schedule = crossed != nullptr ? crossed->schedule() : Schedule(shape, threads_);
    if (may_skip) sparse = sparse_.bind(schedule, elements, group.inputs, binder);
    return Patches(windows, conv, {weights_.holds_pairs(), shape.in_amx}, tiles_, schedule, binder);
  };
  Args args{&conv, this, epilogue_.bind(conv.epilogue), plan_method(), nullptr, winograd, crossed, sparse};
  if (fourier_) args.fourier = fourier_->bind(conv, threads_, binder);
  if (conv.weights.weight == nullptr) {
    args.filter =
        ScratchPanels::plan(layout_of_filter(conv, channelwise ? 1 : conv.groups, tiles_, binder), binder);
  }
  const Schedule& direct =
      std::visit([](const auto& plan) -> const Schedule& { return plan.schedule(); }, args.method);
  const int64_t rows = direct.most_rows() * (channelwise ? 1 : direct.most_panels());
  args.epilogue.reserve(conv.output.type,
                        std::max(rows, args.winograd != nullptr ? args.winograd->output_rows : 0), tiles_,
                        threads_, binder);
  return args;
}

void Conv::launch(const Args& args, Stream& stream) {
  args.epilogue.run([&](const BoundEpilogue& epilogue) { compute(args, epilogue, stream); });
}

void Conv::compute(const Args& args, const BoundEpilogue& epilogue, Stream& stream) {
  const Parameters& conv = *args.conv;
  const Conv& kernel = *args.kernel;
  const Output output(conv.output, conv.output_channels, stream.resolve<const float>(conv.bias), epilogue,
                      stream);
  if (args.fourier != nullptr && kernel.fourier_->run(*args.fourier, conv, output.target, stream)) return;
  const double cost = args.winograd != nullptr  ? args.winograd->cost
                      : args.crossed != nullptr ? Crossed::Plan::cost
                                                : 1;
  const bool skips =
      args.sparse != nullptr && args.sparse->repays(conv.input, kernel.weights_.panels(), cost, stream);
  if (!skips && args.winograd != nullptr && kernel.winograd_->run(*args.winograd, conv.input, output, stream))
    return;

  const std::span<const Panel> panels =
      args.filter != nullptr ? args.filter->pack(conv.filter.address, stream) : kernel.weights_.panels();
  if (const auto* plan = std::get_if<Mirrored::Plan>(&args.method))
    return kernel.mirrored_->run(*plan, conv, output, stream);
  if (const auto* patches = std::get_if<Patches>(&args.method)) {
    if (args.crossed != nullptr) args.crossed->forget(stream);
    return patches->run(conv.input, stream, [&](const Left& left, const Schedule::Task& task) {
      if (skips) return args.sparse->multiply(left, panels, task, output.on(task.thread), stream);
      if (args.crossed != nullptr)
        return args.crossed->multiply(kernel.tiles_, left, panels, task, output, stream);
      multiply(kernel.tiles_, left, panels, task.panels, output.on(task.thread), task.rows.begin);
    });
  }
  std::get<Spans>(args.method)
      .run(conv.input, stream, [&](const SpanBlock& block, const Schedule::Task& task) {
        for (const Panel& panel : panels.subspan(task.panels.begin, task.panels.size())) {
          Output own = output.on(task.thread);
          own.start_block(task.rows.begin, panel.column);
          kernel.channelwise_.convolve(block, group_of(conv), panel, own);
          own.run_tape(task.rows, {panel.column, panel.column + panel.columns});
        }
      });
}

std::string Conv::describe(const Args& args) {
  const Parameters& conv = *args.conv;
  const auto describe_with = [&](const auto& plan) {
    const std::string method = args.winograd != nullptr ? args.kernel->winograd_->describe()
                               : std::holds_alternative<Spans>(args.method) ? "channelwise"
                               : args.fourier != nullptr                    ? "fourier"
                               : args.kernel->mirrored_                     ? "mirrored"
                               : args.crossed != nullptr                    ? "crossed"
                                                                            : "direct";
    const Schedule& schedule = args.winograd != nullptr ? args.winograd->schedule : plan.schedule();
    return fmt::format(
        "batch={} inputs={} outputs={} groups={} {} constant={} bias={} epilogue={} method={}{} tasks={}",
        conv.batch, conv.input_channels, conv.output_channels, conv.groups, plan.windows().describe(),
        args.filter == nullptr, bool{conv.bias}, args.epilogue.describe(), method,
        args.sparse != nullptr ? ",sparse" : "", schedule.task_count());
  };
  return std::visit(describe_with, args.method);
}

}  // namespace supple::cpu
