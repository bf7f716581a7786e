#include "cpu/matrix/matmul.hpp"

#include <array>
#include <functional>
#include <numeric>

#include "base/error.hpp"
#include "cpu/amx/amx.hpp"
#include "cpu/matrix/hand_made.hpp"
#include "cpu/matrix/product.hpp"

namespace supple::cpu {
namespace {

/// Where one product of the batch starts in an operand whose elements have `width` bytes.
const std::byte* start_of(const math::Operand& operand, const math::MatMul& product, int64_t item,
                          int64_t width, const Stream& stream) {
  return stream.resolve<const std::byte>(operand.address +
                                         offset_of(item, product.batch, operand.strides.data) * width);
}

int64_t row_stride(const math::Operand& operand) { return operand.strides[operand.strides.size - 2]; }

PlainProduct plain_part(const math::MatMul& product, const Schedule::Task& task, Range columns,
                        const Stream& stream) {
  const int64_t width = size_of(product.type);
  const int64_t row = task.item * product.rows + task.rows.begin;
  return {.rows = task.rows.size(),
          .columns = columns.size(),
          .depth = product.depth,
          .a = start_of(product.a, product, task.item, width, stream) +
               task.rows.begin * row_stride(product.a) * width,
          .a_row_stride = row_stride(product.a),
          .b = start_of(product.b, product, task.item, width, stream) +
               columns.begin * product.b.strides.back() * width,
          .b_row_stride = row_stride(product.b),
          .b_column_stride = product.b.strides.back(),
          .c = stream.resolve<std::byte>(product.output + (row * product.columns + columns.begin) * width),
          .c_row_stride = product.columns};
}

/// As many as make long runs of each row of a right side that is read in place.
constexpr int64_t panels_in_place = 16;

void multiply_unpacked(const Tiles& tiles, const Left& a, StridedMatrix b, int64_t total_columns,
                       const Schedule::Task& task, const Output& output, float* scratch) {
  if (a.depth == 0) b.column_stride = 0;  // Its address may be null, which must not be offset.
  Panel panels[panels_in_place];
  for (int64_t next = task.panels.begin; next < task.panels.end;) {
    int64_t count = 0;
    for (bool in_place = true; in_place && count < panels_in_place && next < task.panels.end; ++next) {
      const Range columns = tiles.columns_of({next, next + 1}, total_columns);
      in_place = suits_in_place(tiles, b, a.rows, columns.size(), a.depth);
      panels[count++] =
          in_place ? panel_in_place(b, columns) : pack_panel(tiles, b, a.depth, columns, scratch);
    }
    multiply(tiles, a, {panels, panels + count}, {{0, count}}, output, task.rows.begin);
  }
}

bool is_same_for_batch(const math::Operand& operand, math::Array<int64_t> batch) {
  for (int64_t axis = 0; axis < batch.size; ++axis) {
    if (batch[axis] != 1 && operand.strides[axis] != 0) return false;
  }
  return true;
}

PanelLayout layout_of_b(const math::MatMul& product, const Tiles& tiles, runtime::Binder& binder) {
  int64_t* axes = binder.table<int64_t>(4);
  std::ranges::copy(
      std::array{product.columns, product.depth, product.b.strides.back(), row_stride(product.b)}, axes);
  return {tiles, {axes, 2}, {axes + 2, 2}, 1, {product.b.address.type}};
}

/// Small weights stay in a cache, where widening them would cost more than their bytes do.
DataType stored_type(const math::ConstantView& view, Device& device) {
  constexpr int64_t least_bytes = 256 << 10;
  return view.weight->size_in_bytes() < least_bytes ? view.type
                                                    : narrowest_type(*view.weight, view.type, device);
}

}  // namespace

MatMul::MatMul(const Parameters& product, Device& device)
    : device_(device),
      tiles_(Tiles::chosen(device.prefetches())),
      multiply_other_type_(plain_multiplier(product.type)),
      threads_(device.pool().size()),
      sparse_(tiles_, product.weights.empty() ? 0 : product.weights[0].sizes[0]),
      epilogue_(product.epilogue) {
  const bool in_pairs = std::ranges::all_of(product.weights, [&](const math::ConstantView& view) {
    return tiles_.suits_pairs(product.a.address.type, view.type, view.sizes[1], view.sizes[0]) &&
           row_stride(product.a) != math::unknown && row_stride(product.a) % 2 == 0;
  });
  rearranges_ = device.rearranges();
  for (const math::ConstantView& view : product.weights) {
    rearranges_ = rearranges_ && !is_hand_made(view, device);
    const int64_t sizes[] = {view.sizes[1], view.sizes[0]};
    const int64_t strides[] = {view.strides[1], view.strides[0]};
    weights_.append({view.weight, view.offset, {sizes, 2}, {strides, 2}, view.type}, 1,
                    in_pairs ? bfloat16_pairs : stored_type(view, device), tiles_, device);
  }
}

MatMul::Args MatMul::bind(const Parameters& product, runtime::Binder& binder) const {
  const bool is_constant = !product.weights.empty();
  const int64_t batch =
      std::accumulate(product.batch.begin(), product.batch.end(), int64_t{1}, std::multiplies());
  Schedule::Shape shape{.batch = batch,
                        .rows = product.rows,
                        .columns = product.columns,
                        .depth = product.depth >> int{weights_.holds_pairs()},
                        .panels = is_constant ? std::ssize(weights_.panels())
                                              : divide_up(product.columns, tiles_.panel_columns),
                        .panels_per_task = is_constant || product.rows > tile_rows ? 1 : panels_in_place};
  shape.in_amx = weights_.holds_pairs() && amx::suits(shape.rows, shape.depth);
  const bool may_skip = product.expects_zeros && batch == 1 &&
                        (product.rows == 1 || row_stride(product.a) == product.depth) &&
                        sparse_.suits(weights_.panels(), product.depth, shape);
  const Crossed::Plan* crossed = !rearranges_ || is_half(product.output.type)
                                     ? nullptr
                                     : crossed_.bind(weights_.panels(), shape, threads_, binder);
  const Schedule schedule = crossed != nullptr ? crossed->schedule() : Schedule(shape, threads_);
  Args args{&product, this, schedule, epilogue_.bind(product.epilogue, product.batch)};
  args.crossed = crossed;
  if (is_constant && batch * product.rows <= 2) args.fetch = device_.weight_fetch();
  if (may_skip) args.sparse = sparse_.bind(schedule, product.rows * product.depth, product.depth, binder);
  if (!weights_.holds_pairs())
    args.a = {product.a.address.type, schedule.most_rows(), product.depth, schedule.threads(), binder};
  args.epilogue.reserve(product.output.type, schedule.most_rows() * schedule.most_panels(), tiles_,
                        schedule.threads(), binder);
  // With fewer rows, memory is already busy throughout, and fetching further ahead measures slower.
  if (is_constant && product.next_weight != nullptr && product.rows > 2 * tile_rows) {
    std::call_once(next_found_, [&] {
      // They are likely to be stored as these are.
      const int64_t shrinkage =
          size_of(product.weights[0].type) / size_of(weights_.panels()[0].matrix.number_type());
      next_weights_ = {product.next_weight->working_form().get(),
                       product.next_weight->size_in_bytes() / shrinkage};
    });
    args.next_weights = {next_weights_.data,
                         schedule.most_rows() < product.rows ? 0 : next_weights_.stride / schedule.threads()};
  }
  if (batch == 1) args.whole = plan_whole(args, binder);
  if (is_constant || multiply_other_type_ != nullptr) return args;
  if (batch * product.rows > 4 * schedule.most_rows() && is_same_for_batch(product.b, product.batch)) {
    args.shared = ScratchPanels::plan(layout_of_b(product, tiles_, binder), binder);
  } else {
    const int64_t width = tiles_.padded(std::min(product.columns, tiles_.panel_columns));
    args.panel = {binder, schedule.threads(), product.depth * width};
  }
  return args;
}

Strip* MatMul::plan_whole(const Args& args, runtime::Binder& binder) const {
  const Parameters& product = *args.product;
  if (weights_.panels().size() != 1 || product.rows > tile_rows || is_half(product.a.address.type) ||
      is_half(product.output.type) || args.epilogue.watched_tape != nullptr) {
    return nullptr;
  }
  return new (binder.table<Strip>(1))
      Strip{.a = {product.rows, product.depth, {nullptr, row_stride(product.a)}},
            .b = weights_.panels()[0].matrix,
            .columns = product.columns,
            .ending = args.epilogue.ending,
            .c = {nullptr, product.columns}};
}

void MatMul::compute_whole(const Args& args, Stream& stream) {
  const Parameters& product = *args.product;
  Strip& strip = *args.whole;
  strip.a.matrix.data = stream.resolve<const float>(product.a.address);
  strip.start.data = stream.resolve<const float>(product.bias);
  strip.c.data = stream.resolve<float>(product.output);
  if (args.epilogue.tape == nullptr && !args.epilogue.adds) return args.kernel->tiles_.multiply(strip);
  const Output output({strip.c.data, product.columns}, nullptr, args.epilogue, stream);
  strip.addend.data = output.addend.data;
  strip.addend.stride = output.addend.stride;
  args.kernel->tiles_.multiply(strip);
  output.run_tape({0, product.rows}, {0, product.columns});
}

void MatMul::launch(const Args& args, Stream& stream) {
  if (args.whole != nullptr) return compute_whole(args, stream);
  args.epilogue.run([&](const BoundEpilogue& epilogue) { compute(args, epilogue, stream); });
}

void MatMul::compute(const Args& args, const BoundEpilogue& epilogue, Stream& stream) {
  const Parameters& product = *args.product;
  const MatMul& kernel = *args.kernel;
  const Tiles& tiles = kernel.tiles_;
  if (kernel.multiply_other_type_ != nullptr) {
    return args.schedule.run(stream.pool(), [&](const Schedule::Task& task) {
      kernel.multiply_other_type_(
          plain_part(product, task, tiles.columns_of(task.panels, product.columns), stream));
    });
  }
  const std::span<const Panel> panels =
      args.shared != nullptr ? args.shared->pack(product.b.address, stream) : kernel.weights_.panels();
  const bool skips = args.sparse != nullptr &&
                     args.sparse->repays(product.a.address, panels,
                                         args.crossed != nullptr ? Crossed::Plan::cost : 1, stream);
  args.a.forget(stream);
  if (args.crossed != nullptr) args.crossed->forget(stream);
  args.schedule.run(stream.pool(), [&](const Schedule::Task& task) {
    const auto matrix = [&](const math::Operand& operand) {
      return operand.address.element(offset_of(task.item, product.batch, operand.strides.data));
    };
    const int shift = kernel.weights_.holds_pairs() ? 1 : 0;
    const Rows<const float> a =
        args.a.of(matrix(product.a), row_stride(product.a) >> shift, task.rows, stream, task.thread);
    const Left left{
        .rows = task.rows.size(), .depth = product.depth >> shift, .matrix = a.from(task.rows.begin, 0)};
    const Output output =
        Output(product.output.element(task.item * product.rows * product.columns), product.columns,
               stream.resolve<const float>(product.bias), epilogue, stream, task.item)
            .on(task.thread);
    if (!panels.empty()) {
      if (skips) return args.sparse->multiply(left, panels, task, output, stream);
      Schedule::Task own = task;
      own.panels.beyond = args.next_weights.from(task.thread, 0).data;
      own.panels.fetch = args.fetch;
      if (args.crossed != nullptr) return args.crossed->multiply(tiles, left, panels, own, output, stream);
      return multiply(tiles, left, panels, own.panels, output, task.rows.begin);
    }
    const StridedMatrix b{stream.resolve<const std::byte>(matrix(product.b)), row_stride(product.b),
                          product.b.strides.back(), product.b.address.type};
    multiply_unpacked(tiles, left, b, product.columns, task, output, args.panel.of(stream, task.thread));
  });
}

std::string MatMul::describe(const Args& args) {
  const Parameters& product = *args.product;
  return fmt::format(
      "{} batch={} rows={} columns={} depth={} constant={} bias={} epilogue={} method={}{} tasks={}",
      name_of(product.type), to_string({product.batch.begin(), product.batch.end()}), product.rows,
      product.columns, product.depth, !product.weights.empty(), bool{product.bias}, args.epilogue.describe(),
      args.crossed != nullptr ? "crossed" : "direct", args.sparse != nullptr ? ",sparse" : "",
      args.schedule.task_count());
}

}  // namespace supple::cpu
