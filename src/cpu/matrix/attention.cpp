#include "cpu/matrix/attention.hpp"

#include <fmt/core.h>

#include "cpu/matrix/product.hpp"
#include "cpu/matrix/schedule.hpp"

namespace supple::cpu {
namespace {

constexpr int64_t queries_at_once = 8 * tile_rows;

/// The positions of one head's queries.
Range sequence_of(const Attention::Args& args, const Stream& stream, int64_t item) {
  if (!args.starts) return {0, args.attention->queries};
  const int64_t* starts = stream.resolve<const int64_t>(args.starts) + item / args.attention->heads;
  return {starts[0], starts[1]};
}

/// One task's part of the work.
class Head {
 public:
  Head(const Attention::Args& args, const Stream& stream, int64_t item, int thread)
      : args_(args),
        attention_(*args.attention),
        tiles_(*args.tiles),
        stream_(stream),
        item_(item),
        thread_(thread),
        sequence_(sequence_of(args, stream, item)),
        keys_(args.starts ? sequence_.size() : attention_.keys),
        scores_{args.scores.of(stream, thread), tiles_.padded(keys_)},
        free_panel_(args.panels.of(stream, thread)),
        free_floats_(args.packed.of(stream, thread)) {
    const int64_t batch = item / attention_.heads;
    const int64_t head = item % attention_.heads;
    const int64_t key_head = head / (attention_.heads / attention_.key_heads);
    query_ = locate(attention_.query, batch, head);
    output_ = locate(attention_.output, batch, head);
    const auto matrix = [&](const math::Operand& operand, int64_t row_stride, int64_t column_stride) {
      return StridedMatrix{stream.resolve<const std::byte>(locate(operand, batch, key_head)), row_stride,
                           column_stride, operand.address.type};
    };
    key_panels_ = make_panels(matrix(attention_.key, 1, attention_.key.strides[2]), attention_.depth, keys_,
                              args.packs_keys);
    value_panels_ = make_panels(matrix(attention_.value, attention_.value.strides[2], 1), keys_,
                                attention_.value_depth, args.packs_values);
  }

  void attend(Range queries) {
    const int64_t rows = queries.size();
    const Range keys = score(queries);
    const Rows<float> weights = scores_.from(0, keys.begin);
    float factors[queries_at_once];
    args_.weighting->exponentiate(weights, rows, keys.size(), attention_.zero_nan, factors);
    const int64_t stride = attention_.output.strides[2];
    const int64_t columns = attention_.value_depth;
    void* output = stream_.resolve<void>(output_.element(queries.begin * stride));
    const Rows<float> results = args_.narrow ? Rows<float>{args_.results.of(stream_, thread_), columns}
                                             : Rows<float>{static_cast<float*>(output), stride};
    multiply(
        tiles_,
        {.rows = rows, .depth = keys.size(), .matrix = {weights.data, weights.stride}, .meets = &keys.begin},
        value_panels_, with_fetch({0, std::ssize(value_panels_)}, args_.packs_values), Output(results), 0);
    args_.weighting->scale_rows(results, rows, columns, factors);
    if (args_.narrow) args_.narrow(results.data, columns, output, stride, rows, columns);
  }

 private:
  math::Address locate(const math::Operand& operand, int64_t batch, int64_t head) const {
    const int64_t start = args_.starts ? sequence_.begin * operand.strides[2] : batch * operand.strides[0];
    return operand.address.element(start + head * operand.strides[1]);
  }

  std::span<const Panel> make_panels(const StridedMatrix& matrix, int64_t depth, int64_t columns, bool pack) {
    const Panel* first = free_panel_;
    for (int64_t column = 0; column < columns; column += tiles_.panel_columns) {
      const Range range{column, std::min(column + tiles_.panel_columns, columns)};
      if (pack) {
        *free_panel_++ = pack_panel(tiles_, matrix, depth, range, free_floats_);
        free_floats_ += depth * tiles_.padded(range.size());
      } else {
        *free_panel_++ = panel_in_place(matrix, range);
      }
    }
    return {first, free_panel_};
  }

  PanelRange with_fetch(Range panels, bool is_packed) const {
    PanelRange range{panels};
    if (tiles_.prefetches && !is_packed) range.fetch = Fetch::ahead;
    return range;
  }

  /// The keys that these queries can see, from the start of a panel to the end of one.
  Range keys_seen(Rows<const float> mask, int64_t rows) {
    if (!mask || !args_.packs_keys || !args_.packs_values || key_panels_.size() < 2) return {0, keys_};
    const Range seen = args_.weighting->find_unmasked(mask, rows, keys_);
    const int64_t width = tiles_.panel_columns;
    const Range keys = tiles_.columns_of({seen.begin / width, divide_up(seen.end, width)}, keys_);
    if (keys.size() == keys_) return keys;
    // No mask hides a NaN or an infinity.
    const float* packed = args_.packed.of(stream_, thread_);
    if (!is_finite_) is_finite_ = args_.weighting->all_finite(packed, free_floats_ - packed);
    return *is_finite_ ? keys : Range{0, keys_};
  }

  /// Returns the keys that got a score.
  Range score(Range queries) {
    Output scores(scores_, nullptr, args_.epilogue, stream_, item_);
    scores.start_operands_at(queries.begin);
    scores.scale = attention_.scale;
    const Rows<const float> query =
        args_.query.of(query_, attention_.query.strides[2], queries, stream_, thread_);
    const Left left{queries.size(), attention_.depth, query.from(queries.begin, 0)};
    const Range keys = keys_seen(scores.addend, queries.size());
    multiply(tiles_, left, key_panels_,
             with_fetch({keys.begin / tiles_.panel_columns, divide_up(keys.end, tiles_.panel_columns)},
                        args_.packs_keys),
             scores, 0);
    return keys;
  }

  const Attention::Args& args_;
  const math::Attention& attention_;
  const Tiles& tiles_;
  const Stream& stream_;
  int64_t item_;
  int thread_;
  Range sequence_;
  int64_t keys_;
  Rows<float> scores_;
  Panel* free_panel_;
  float* free_floats_;
  math::Address query_;
  math::Address output_;
  std::span<const Panel> key_panels_;
  std::span<const Panel> value_panels_;
  std::optional<bool> is_finite_;  // Of the packed keys and values, once that is known.
};

}  // namespace

Attention::Attention(const Parameters& attention, Device& device)
    : tiles_(Tiles::chosen(device.prefetches())),
      weighting_(Weighting::chosen()),
      threads_(device.pool().size()),
      epilogue_(attention.scores) {}

Attention::Args Attention::bind(const Parameters& attention, runtime::Binder& binder) const {
  int64_t* batch = binder.table<int64_t>(2);
  batch[0] = attention.batch;
  batch[1] = attention.heads;
  Args args{&attention, &tiles_, &weighting_, epilogue_.bind(attention.scores, {batch, 2})};

  // Masks are often infinite, so a watched launch would always have to run twice.
  if (const CompiledTape* tape = args.epilogue.watched_tape)
    args.epilogue = {{batch, 2}, attention.scores.operands, attention.scores.tape.inputs, tape};

  const int64_t heads = attention.batch * attention.heads;
  const int64_t keys = tiles_.padded(attention.keys);
  const int64_t value_depth = tiles_.padded(attention.value_depth);
  // Reading the keys and values costs about as much as eight queries, and a score's softmax as 32 features.
  args.parallel =
      worth_sharing(static_cast<double>(heads * (attention.queries + 8)) * static_cast<double>(keys) *
                    static_cast<double>(attention.depth + value_depth + 32));
  const int threads = args.parallel ? threads_ : 1;
  const int64_t pieces = std::min(divide_up(4 * (threads - 1), heads), attention.queries / queries_at_once);
  args.queries = Pieces::about(pieces, attention.queries, tile_rows);
  args.packs_keys = !suits_in_place(tiles_, {nullptr, 1, attention.key.strides[2]}, attention.queries,
                                    attention.keys, attention.depth);
  args.packs_values = !suits_in_place(tiles_, {nullptr, attention.value.strides[2], 1}, attention.queries,
                                      attention.value_depth, attention.keys);

  args.panels = {binder, threads,
                 divide_up(keys, tiles_.panel_columns) + divide_up(value_depth, tiles_.panel_columns)};
  args.packed = {binder, threads,
                 keys * ((args.packs_keys ? attention.depth : 0) + (args.packs_values ? value_depth : 0))};
  const int64_t rows = std::min(attention.queries, queries_at_once);
  args.scores = {binder, threads, keys * rows};
  args.query = {attention.query.address.type, rows, attention.depth, threads, binder};
  args.narrow = {DataType::float32, attention.output.address.type};
  if (args.narrow) args.results = {binder, threads, rows * attention.value_depth};
  return args;
}

void Attention::launch(const Args& args, Stream& stream) {
  const int64_t tasks = args.attention->batch * args.attention->heads * args.queries.count;
  args.query.forget(stream);
  run_tasks(stream.pool(), args.parallel, tasks, [&](int64_t task, int thread) {
    const int64_t item = task / args.queries.count;
    Range queries = args.queries[task % args.queries.count];
    queries.end = std::min(queries.end, sequence_of(args, stream, item).size());
    if (queries.begin >= queries.end) return;
    Head head(args, stream, item, thread);
    const Pieces groups = Pieces::up_to(queries_at_once, queries.size(), tile_rows);
    for (int64_t group = 0; group < groups.count; ++group) {
      head.attend({queries.begin + groups[group].begin, queries.begin + groups[group].end});
    }
  });
}

std::string Attention::describe(const Args& args) {
  const Parameters& attention = *args.attention;
  return fmt::format(
      "batch={} heads={} key_heads={} queries={} keys={} depth={} value_depth={} scores={} parallel={}",
      attention.batch, attention.heads, attention.key_heads, attention.queries, attention.keys,
      attention.depth, attention.value_depth, args.epilogue.describe(), args.parallel);
}

}  // namespace supple::cpu
