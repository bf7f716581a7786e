#include "cpu/matrix/matmul.hpp"

#include <functional>
#include <numeric>

#include "base/error.hpp"
#include "cpu/matrix/product.hpp"

namespace supple::cpu {
namespace {

/// Where one product of the batch lies.
template <class T>
struct Operands {
  Operands(const math::MatMul& product, const Stream& stream, int64_t item)
      : a{stream.resolve<const T>(product.a.address) + offset_of(item, product.batch, product.a.strides.data),
          product.a.strides[product.batch.size]},
        c{stream.resolve<T>(product.output) + item * product.rows * product.columns, product.columns} {
    if (!product.weights.empty()) return;
    b = {stream.resolve<const T>(product.b.address) + offset_of(item, product.batch, product.b.strides.data),
         product.b.strides[product.batch.size]};
    b_column_stride = product.b.strides.back();
  }

  Rows<const T> a;
  Rows<T> c;
  Rows<const T> b;
  int64_t b_column_stride = 0;
};

/// Integers come as unsigned, which wrap around.
template <class T>
void multiply_other_type(const math::MatMul& product, const Stream& stream, int64_t item, Range rows,
                         Range columns) {
  constexpr int64_t side = 32;
  const Operands<T> at(product, stream, item);
  for (int64_t column = columns.begin; column < columns.end; column += side) {
    const int64_t width = std::min(side, columns.end - column);
    for (int64_t row = rows.begin; row < rows.end; ++row)
      std::fill_n(at.c.from(row, column).data, width, T{});
    for (int64_t first = 0; first < product.depth; first += side) {
      const int64_t depth = std::min(side, product.depth - first);
      T square[side][side] = {};
      for (int64_t k = 0; k < depth; ++k) {
        const T* b = at.b.from(first + k, column * at.b_column_stride).data;
        for (int64_t j = 0; j < width; ++j) square[k][j] = b[j * at.b_column_stride];
      }
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const T* a = at.a.from(row, first).data;
        T sums[side] = {};
        for (int64_t k = 0; k < depth; ++k) {
          for (int64_t j = 0; j < side; ++j) sums[j] += a[k] * square[k][j];
        }
        T* c = at.c.from(row, column).data;
        std::transform(sums, sums + width, c, c, std::plus());
      }
    }
  }
}

Range columns_of(const MatMul::Args& args, Range panels) {
  const int64_t width = args.tiles->panel_columns;
  return {panels.begin * width, std::min(panels.end * width, args.product->columns)};
}

void run_other_type(const MatMul::Args& args, const Stream& stream, const Schedule::Task& task) {
  const DataType type = args.product->type;
  const auto multiply = type == DataType::float64 ? multiply_other_type<double>
                        : type == DataType::int32 ? multiply_other_type<std::uint32_t>
                                                  : multiply_other_type<std::uint64_t>;
  multiply(*args.product, stream, task.item, task.rows, columns_of(args, task.panels));
}

void run_float32(const MatMul::Args& args, const Stream& stream, const Schedule::Task& task) {
  const math::MatMul& product = *args.product;
  const Tiles& tiles = *args.tiles;
  const Operands<float> at(product, stream, task.item);
  const Output output(at.c, stream.resolve<const float>(product.bias), args.epilogue, stream, task.item);
  const Left a{task.rows.size(), product.depth, at.a.from(task.rows.begin, 0)};
  if (!args.panels.empty()) return multiply(tiles, a, args.panels, task.panels, output, task.rows.begin);

  const StridedMatrix b = StridedMatrix::of(at.b.data, at.b.stride, at.b_column_stride);
  for (int64_t index = task.panels.begin; index < task.panels.end; ++index) {
    const Range columns = columns_of(args, {index, index + 1});
    const bool in_place = suits_in_place(tiles, b, a.rows, columns.size(), product.depth);
    const Panel panel =
        in_place ? panel_in_place(b, columns)
                 : pack_panel(tiles, b, product.depth, columns, args.panel.of(stream, task.thread));
    multiply(tiles, a, {&panel, 1}, {{0, 1}}, output, task.rows.begin);
  }
}

}  // namespace

MatMul::MatMul(const Parameters& product, Device& device)
    : tiles_(Tiles::chosen()), threads_(device.pool().size()), epilogue_(product.epilogue) {
  for (const math::ConstantView& view : product.weights) {
    const int64_t sizes[] = {view.sizes[1], view.sizes[0]};
    const int64_t strides[] = {view.strides[1], view.strides[0]};
    weights_.append({view.weight, view.offset, {sizes, 2}, {strides, 2}}, 1, tiles_, device);
  }
}

MatMul::Args MatMul::bind(const Parameters& product, runtime::Binder& binder) const {
  const Schedule schedule(
      {.batch = std::accumulate(product.batch.begin(), product.batch.end(), int64_t{1}, std::multiplies()),
       .rows = product.rows,
       .columns = product.columns,
       .depth = product.depth,
       .panels = product.weights.empty() ? divide_up(product.columns, tiles_.panel_columns)
                                         : std::ssize(weights_.panels())},
      threads_);
  Args args{&product, &tiles_, weights_.panels(), schedule, epilogue_.bind(product.epilogue, product.batch)};
  if (product.weights.empty() && product.type == DataType::float32) {
    const int64_t width = tiles_.padded(std::min(product.columns, tiles_.panel_columns));
    args.panel = {binder, schedule.threads(), product.depth * width};
  }
  return args;
}

void MatMul::launch(const Args& args, Stream& stream) {
  args.schedule.run(stream.pool(), [&](const Schedule::Task& task) {
    if (args.product->type != DataType::float32) return run_other_type(args, stream, task);
    run_float32(args, stream, task);
  });
}

std::string MatMul::describe(const Args& args) {
  const Parameters& product = *args.product;
  return fmt::format("{} batch={} rows={} columns={} depth={} constant={} bias={} epilogue={} tasks={}",
                     name_of(product.type), to_string({product.batch.begin(), product.batch.end()}),
                     product.rows, product.columns, product.depth, !args.panels.empty(), bool{product.bias},
                     args.epilogue.describe(), args.schedule.task_count());
}

}  // namespace supple::cpu
