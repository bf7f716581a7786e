#include "cpu/quantized/integer_rows.hpp"

#include <cmath>

#include "cpu/matrix/packed_words.hpp"
#include "cpu/matrix/window_rows.hpp"
#include "cpu/parallel.hpp"

namespace supple::cpu {

StepSource::StepSource(const math::IntegerProduct& product, int threads, runtime::Binder& binder) {
  if (product.input.type == DataType::uint8) return;
  int64_t positions = product.rows;
  for (const math::Window& window : product.windows) positions = positions / window.output * window.input;
  count_ = positions * product.channels;
  steps_ = binder.scratch(count_);
  extremes_ = {binder, threads, 1};
}

Steps StepSource::of(const math::IntegerProduct& product, const StepLoops& loops, Stream& stream) const {
  if (product.input.type == DataType::uint8)
    return {stream.resolve<const std::uint8_t>(product.input), product.zero_point};
  const auto* x = stream.resolve<const float>(product.input);
  auto* steps = stream.resolve<std::uint8_t>(steps_);
  // In whole cache lines of steps. Much of the input is in another core's cache, which makes it slow to read.
  const auto share = [&](const auto& work) {
    parallel_for(stream.pool(), divide_up(count_, memory_alignment), 0.15 * static_cast<double>(count_),
                 [&](int64_t begin, int64_t end, int thread) {
                   begin *= memory_alignment;
                   work(begin, std::min(end * memory_alignment, count_) - begin, thread);
                 });
  };
  const int threads = stream.pool().size();
  for (int thread = 0; thread < threads; ++thread) *extremes_.of(stream, thread) = {};
  share([&](int64_t first, int64_t count, int thread) {
    loops.find_extremes(x + first, count, *extremes_.of(stream, thread));
  });
  Extremes all;
  for (int thread = 0; thread < threads; ++thread) {
    const float ends[] = {extremes_.of(stream, thread)->low, extremes_.of(stream, thread)->high};
    loops.find_extremes(ends, 2, all);
  }
  const float range = all.high - all.low;
  const float scale = range == 0 ? 1 : range / UINT8_MAX;
  const float low = -all.low;
  std::uint8_t zero_point = 0;
  loops.quantize(&low, 1, {scale, 0, 0, UINT8_MAX}, &zero_point);
  share([&](int64_t first, int64_t count, int) {
    loops.quantize(x + first, count, {scale, static_cast<float>(zero_point), 0, UINT8_MAX}, steps + first);
  });
  return {steps, zero_point, scale};
}

IntegerRows::IntegerRows(const math::IntegerProduct& product, int64_t depth, bool adds_up,
                         const IntegerTiles& tiles, const Schedule& schedule, runtime::Binder& binder)
    : product_(&product),
      tiles_(&tiles),
      windows_(product.windows.empty() ? nullptr
                                       : new (binder.table<Windows>(1)) Windows(product.windows, binder)),
      depth_(depth),
      threads_(schedule.threads()),
      copies_(depth % word_bytes != 0 || (windows_ != nullptr && !windows_->is_pointwise())),
      adds_up_(adds_up),
      held_(binder, threads_) {
  const int64_t bytes = schedule.most_rows() * round_up(depth, word_bytes);
  if (copies_) copy_ = {binder, threads_, bytes};
  if (tiles.spread != nullptr) spread_ = {binder, threads_, 2 * bytes};
  if (adds_up) totals_ = {binder, threads_, schedule.most_rows()};
}

IntegerRows::Block IntegerRows::of(const Steps& input, const Schedule::Task& task, const StepLoops& loops,
                                   const Stream& stream) const {
  const int64_t channels = product_->channels;
  const int64_t pitch = round_up(depth_, word_bytes);
  const int64_t count = task.rows.size();
  const bool is_new = held_.change_to({task.item * product_->rows + task.rows.begin}, stream, task.thread);
  const int64_t own = channels / product_->groups;
  const std::uint8_t* group = input.data + task.item * own;
  Block block;
  if (!copies_) {
    block.rows = {group + task.rows.begin * channels, channels};
  } else {
    // What fills a row up to a whole word meets weights of zero.
    std::uint8_t* copy = copy_.of(stream, task.thread);
    if (is_new && windows_ != nullptr)
      copy_windows(*windows_, {group, channels, own, input.zero_point}, task.rows, {copy, pitch});
    for (int64_t row = 0; is_new && windows_ == nullptr && row < count; ++row)
      copy_bytes(copy + row * pitch, group + (task.rows.begin + row) * channels, depth_);
    block.rows = {copy, pitch};
  }
  if (adds_up_) {
    std::int32_t* totals = totals_.of(stream, task.thread);
    for (int64_t row = 0; is_new && row < count; ++row) {
      totals[row] = static_cast<std::int32_t>(loops.add_up(block.rows.from(row, 0).data, depth_) -
                                              depth_ * input.zero_point);
    }
    block.totals = totals;
  }
  if (tiles_->spread != nullptr) {
    std::uint8_t* spread = spread_.of(stream, task.thread);
    for (int64_t row = 0; is_new && row < count; ++row)
      tiles_->spread(block.rows.from(row, 0).data, pitch / word_bytes, spread + 2 * row * pitch);
    block.rows = {spread, 2 * pitch};
  }
  return block;
}

}  // namespace supple::cpu
