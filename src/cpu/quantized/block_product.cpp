#include <fmt/core.h>

#include <supple/half.hpp>

#include "cpu/kernels.hpp"
#include "cpu/matrix/packed_words.hpp"
#include "cpu/matrix/product.hpp"
#include "cpu/quantized/block_tile.hpp"
#include "math/quantized.hpp"

namespace supple::cpu {
namespace {

/// With more rows, it pays to widen a panel once, for the float32 tile.
constexpr int64_t most_single_rows = 3;

/// The zero point of all blocks, if they share one.
std::optional<float> shared_zero_point(const math::ConstantView& view) {
  for (int64_t axis = 0; axis < view.sizes.size; ++axis) {
    if (view.sizes[axis] != 1 && view.strides[axis] != 0) return std::nullopt;
  }
  return widen(reinterpret_cast<const BFloat16*>(view.weight->bytes().get())[view.offset]);
}

class BlockProduct {
 public:
  using Parameters = math::BlockProduct;

  struct Args {
    const Parameters* product;
    const BlockProduct* kernel;
    Schedule schedule;
    BoundEpilogue epilogue;
    PerThread<float> panel;
    Fetch fetch = Fetch::never;
  };

  BlockProduct(const Parameters& product, Device& device)
      : device_(device),
        tiles_(Tiles::chosen(device.prefetches())),
        block_tiles_(BlockTiles::chosen(product.bits)),
        threads_(device.pool().size()),
        epilogue_(product.epilogue) {
    for (const Parameters::Part& part : product.weights) {
      const std::size_t first = panels_.size();
      const int shift = steps_.append(part.steps, 1, DataType::uint8, tiles_, device);
      scales_.append(part.scales, 1, narrowest_type(*part.scales.weight, part.scales.type, device), tiles_,
                     device);
      const auto shared = shared_zero_point(part.zero_points);
      const std::size_t first_zeros = zero_points_.panels().size();
      if (!shared) zero_points_.append(part.zero_points, 1, DataType::bfloat16, tiles_, device);
      for (std::size_t index = first; index < steps_.panels().size(); ++index) {
        const WordPanel& steps = steps_.panels()[index];
        panels_.push_back(
            {steps.words, steps.column, steps.columns, product.channels, product.block,
             scales_.panels()[index].matrix,
             shared ? nullptr
                    : zero_points_.panels()[first_zeros + index - first].matrix.elements<BFloat16>(),
             shared.value_or(0) + static_cast<float>(shift)});
      }
    }
  }

  Args bind(const Parameters& product, runtime::Binder& binder) const {
    const Schedule schedule({.rows = product.rows,
                             .columns = product.columns,
                             .depth = product.channels,
                             .panels = std::ssize(panels_)},
                            threads_);
    Args args{&product, this, schedule, epilogue_.bind(product.epilogue)};
    args.epilogue.reserve(product.output.type, schedule.most_rows(), tiles_, schedule.threads(), binder);
    if (schedule.most_rows() > most_single_rows)
      args.panel = {binder, schedule.threads(), product.channels * tiles_.panel_columns};
    args.fetch = device_.weight_fetch();
    return args;
  }

  static void launch(const Args& args, Stream& stream) {
    const Parameters& product = *args.product;
    args.epilogue.run([&](const BoundEpilogue& epilogue) {
      const Output output(product.output, product.columns, stream.resolve<const float>(product.bias),
                          epilogue, stream);
      args.schedule.run(stream.pool(), [&](const Schedule::Task& task) {
        args.kernel->compute(args, task, output.on(task.thread), stream);
      });
    });
  }

  static std::string describe(const Args& args) {
    const Parameters& product = *args.product;
    return fmt::format("bits={} block={} rows={} columns={} depth={} bias={} epilogue={} tasks={}",
                       product.bits, product.block, product.rows, product.columns, product.channels,
                       bool{product.bias}, args.epilogue.describe(), args.schedule.task_count());
  }

 private:
  void compute(const Args& args, const Schedule::Task& task, Output output, const Stream& stream) const {
    const int64_t depth = args.product->channels;
    const int64_t row = task.rows.begin;
    const Left left{
        task.rows.size(), depth, {stream.resolve<const float>(args.product->input) + row * depth, depth}};
    for (const BlockPanel& panel : std::span(panels_).subspan(task.panels.begin, task.panels.size())) {
      if (left.rows > most_single_rows) {
        float* wide = args.panel.of(stream, task.thread);
        block_tiles_.widen(panel, wide);
        const Panel widened{StridedMatrix::of(wide, tiles_.padded(panel.columns), 1), panel.column,
                            panel.columns};
        multiply(tiles_, left, {&widened, 1}, {{0, 1}}, output, row);
        continue;
      }
      output.start_block(row, panel.column);
      block_tiles_.multiply({.a = left,
                             .start = Rows<const float>{output.bias, 0}.from(0, panel.column),
                             .addend = output.addend.from(row, panel.column),
                             .ending = output.ending,
                             .c = output.target.from(row, panel.column),
                             .fetch = args.fetch},
                            panel);
      output.run_tape(task.rows, {panel.column, panel.column + panel.columns});
    }
  }

  const Device& device_;
  const Tiles& tiles_;
  const BlockTiles& block_tiles_;
  int threads_;
  PackedWords steps_;
  PackedWeights scales_;
  PackedWeights zero_points_;
  std::vector<BlockPanel> panels_;
  PreparedEpilogue epilogue_;
};

}  // namespace

void add_block_product(runtime::KernelRegistry& registry, Device& device) {
  registry.add<BlockProduct>(device);
}

}  // namespace supple::cpu
