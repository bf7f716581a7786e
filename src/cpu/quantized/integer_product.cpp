#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "cpu/amx/amx.hpp"
#include "cpu/kernels.hpp"
#include "cpu/matrix/packed_words.hpp"
#include "cpu/quantized/integer_rows.hpp"
#include "cpu/tape.hpp"

namespace supple::cpu {
namespace {

/// The sums of so many rows wait in the first-level cache to be finished.
constexpr int64_t rows_at_once = 8 * tile_rows;
constexpr int64_t amx_rows_at_once = 4 * amx::side;

/// Adds the one element that `view` has for each column.
template <class T>
void append_factors(std::vector<T>& factors, const math::ConstantView& view) {
  if (view.weight == nullptr) return;
  const ConstMemory bytes = view.weight->bytes();
  for (int64_t column = 0; column < view.sizes[0]; ++column)
    factors.push_back(reinterpret_cast<const T*>(bytes.get())[view.offset + column * view.strides[0]]);
}

class IntegerProduct {
 public:
  using Parameters = math::IntegerProduct;

  struct Args {
    const Parameters* product;
    const IntegerProduct* kernel;
    Schedule schedule;
    StepSource source;
    IntegerRows rows;
    const Requantization* requantization;  ///< In place of the tape.
  };

  IntegerProduct(const Parameters& product, Device& device)
      : tiles_(IntegerTiles::chosen()),
        loops_(StepLoops::chosen()),
        threads_(device.pool().size()),
        prefetches_(device.prefetches()),
        requantization_(Requantization::of(product.epilogue.tape)) {
    const math::Array<int64_t> sizes = product.weights[0].steps.sizes;
    depth_ = std::accumulate(sizes.begin() + 1, sizes.end(), int64_t{1}, std::multiplies());
    for (const Parameters::Part& part : product.weights) {
      const int shift = weights_.append(part.steps, product.groups, DataType::int8, Tiles::chosen(), device);
      append_factors(scales_, part.scales);
      append_factors(zero_points_, part.zero_points);
      for (std::int32_t& zero_point : std::span(zero_points_).last(part.steps.sizes[0])) zero_point += shift;
    }
    add_up_columns();
    if (std::ranges::count(zero_points_, 0) == std::ssize(zero_points_)) zero_points_ = {};
    if (!product.epilogue.tape.instructions.empty()) tape_.emplace(product.epilogue.tape);
  }

  Args bind(const Parameters& product, runtime::Binder& binder) const {
    // A word of steps is as much work, and takes as much room, as a float does.
    const Schedule schedule({.batch = product.groups,
                             .rows = product.rows,
                             .columns = product.columns / product.groups,
                             .depth = words(),
                             .panels = std::ssize(weights_.panels()) / product.groups,
                             .in_amx = uses_amx(product.rows)},
                            threads_);
    const bool requantizes =
        requantization_ && (!requantization_->sum || product.epilogue.operands[0].strides[1] == 1);
    return {&product,
            this,
            schedule,
            {product, threads_, binder},
            {product, depth_, !zero_points_.empty(), tiles_, schedule, binder},
            requantizes ? &*requantization_ : nullptr};
  }

  static void launch(const Args& args, Stream& stream) {
    const IntegerProduct& kernel = *args.kernel;
    const Steps input = args.source.of(*args.product, kernel.loops_, stream);
    args.rows.forget(stream);
    args.schedule.run(stream.pool(),
                      [&](const Schedule::Task& task) { kernel.multiply(args, input, task, stream); });
  }

  static std::string describe(const Args& args) {
    const Parameters& product = *args.product;
    return fmt::format("input={} rows={} columns={} depth={} groups={} {}bias={} epilogue={} tasks={}",
                       name_of(product.input.type), product.rows, product.columns, args.kernel->depth_,
                       product.groups, args.rows.describe(), bool{product.bias},
                       args.requantization != nullptr ? args.requantization->sum ? "round,add,round" : "round"
                       : args.kernel->tape_           ? "tape"
                                                      : "none",
                       args.schedule.task_count());
  }

 private:
  int64_t words() const { return divide_up(depth_, word_bytes); }
  bool uses_amx(int64_t rows) const { return tiles_.spread == nullptr && amx::suits(rows, words()); }

  /// As the product with a row of ones.
  void add_up_columns() {
    std::vector<std::uint8_t> ones(words() * word_bytes, 1);
    std::vector<std::uint8_t> spread(2 * ones.size());
    if (tiles_.spread != nullptr) tiles_.spread(ones.data(), words(), spread.data());
    for (const WordPanel& panel : weights_.panels()) {
      alignas(memory_alignment) std::int32_t sums[max_panel_columns] = {};
      tiles_.multiply({.a = {tiles_.spread != nullptr ? spread.data() : ones.data()},
                       .rows = 1,
                       .words = words(),
                       .b = panel.words,
                       .columns = panel.columns,
                       .column_sums = sums,
                       .sums = sums});
      column_sums_.insert(column_sums_.end(), sums, sums + panel.columns);
    }
  }

  void multiply(const Args& args, const Steps& input, const Schedule::Task& task,
                const Stream& stream) const {
    const Parameters& product = *args.product;
    const IntegerRows::Block left = args.rows.of(input, task, loops_, stream);
    const auto panels =
        weights_.panels().subspan(task.item * (std::ssize(weights_.panels()) / product.groups));
    const Pieces blocks = uses_amx(task.rows.size())
                              ? Pieces::up_to(amx_rows_at_once, task.rows.size(), amx::side)
                              : Pieces::up_to(rows_at_once, task.rows.size(), tile_rows);
    const bool adds_integers = product.bias && product.bias.type == DataType::int32;
    alignas(memory_alignment) std::int32_t sums[std::max(rows_at_once, amx_rows_at_once) * max_panel_columns];
    for (int64_t index = task.panels.begin; index < task.panels.end; ++index) {
      const WordPanel& panel = panels[index];
      const std::optional<int64_t> next = index + 1 < task.panels.end ? index + 1 : task.panels.next;
      const int64_t share = next && prefetches_ ? panels[*next].bytes / blocks.count : 0;
      const math::Address bias = product.bias.element(panel.column);
      for (int64_t number = 0; number < blocks.count; ++number) {
        const Range rows = blocks[number];
        tiles_.multiply({left.rows.from(rows.begin, 0), rows.size(), words(), panel.words, panel.columns,
                         input.zero_point, &column_sums_[panel.column],
                         adds_integers ? stream.resolve<const std::int32_t>(bias) : nullptr, sums,
                         panels[next.value_or(index)].words + number * share, share});
        const SumBlock block{sums,
                             rows.size(),
                             panel.columns,
                             scales_.empty() ? nullptr : &scales_[panel.column],
                             product.takes_scale ? input.scale : 1,
                             bias && !adds_integers ? stream.resolve<const float>(bias) : nullptr};
        if (left.totals != nullptr)
          loops_.correct(block, left.totals + rows.begin, &zero_points_[panel.column]);
        finish(args, block, task.rows.begin + rows.begin, panel.column, stream);
      }
    }
  }

  /// Stores the results of a block that starts at that element of the output.
  void finish(const Args& args, const SumBlock& block, int64_t row, int64_t column,
              const Stream& stream) const {
    const Parameters& product = *args.product;
    const int64_t stride = product.columns;
    void* output = stream.resolve<void>(product.output.element(row * stride + column));
    const auto operand = [&](int64_t index) {
      const auto& [address, strides] = product.epilogue.operands[index];
      return BlockInput{stream.resolve<const void>(address.element(row * strides[0] + column * strides[1])),
                        strides[0], strides[1]};
    };
    if (block.scales == nullptr) {
      for (int64_t i = 0; i < block.rows; ++i)
        std::copy_n(block.sums + i * max_panel_columns, block.columns,
                    static_cast<std::int32_t*>(output) + i * stride);
      return;
    }
    if (args.requantization != nullptr) {
      const BlockInput addend = args.requantization->sum ? operand(0) : BlockInput();
      return loops_.requantize(block, *args.requantization,
                               {static_cast<const std::uint8_t*>(addend.data), addend.row_stride}, output,
                               stride);
    }
    const Rows<float> floats = product.output.type == DataType::float32
                                   ? Rows<float>{static_cast<float*>(output), stride}
                                   : Rows<float>{reinterpret_cast<float*>(block.sums), max_panel_columns};
    loops_.to_floats(block, floats);
    if (!tape_) return;
    BlockInput inputs[math::max_tape_inputs];
    inputs[0] = {floats.data, floats.stride, 1};
    for (int64_t index = 0; index < product.epilogue.operands.size; ++index)
      inputs[index + 1] = operand(index);
    tape_->run(inputs, block.rows, block.columns, output, stride);
  }

  const IntegerTiles& tiles_;
  const StepLoops& loops_;
  int threads_;
  bool prefetches_;
  int64_t depth_ = 0;
  PackedWords weights_;
  std::vector<float> scales_;              // Empty if the sums are stored as they are.
  std::vector<std::int32_t> zero_points_;  // Empty if all are 0.
  std::vector<std::int32_t> column_sums_;
  std::optional<Requantization> requantization_;
  std::optional<CompiledTape> tape_;
};

}  // namespace

void add_integer_product(runtime::KernelRegistry& registry, Device& device) {
  registry.add<IntegerProduct>(device);
}

}  // namespace supple::cpu
