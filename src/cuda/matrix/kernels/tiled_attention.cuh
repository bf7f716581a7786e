#pragma once

// Attention with no matrix of scores in memory. A block takes some rows through the keys in steps. The step's
// values arrive while its scores are summed, and the next keys while the values are.

#include "cuda/matrix/kernels/attention_tasks.cuh"

namespace supple::cuda {

/// See `AttentionTiling` in attention.cpp.
template <int row_warps_, int slices_, int warp_rows_, int warp_keys_, int depth_, int width_,
          bool holds_depth_>
struct AttentionTiling {
  static constexpr int row_warps = row_warps_, slices = slices_, warp_rows = warp_rows_,
                       warp_keys = warp_keys_, depth = depth_, width = width_;
  static constexpr bool holds_depth = holds_depth_;
  static constexpr int rows = row_warps * warp_rows;
  static constexpr int keys = slices * warp_keys;
  static constexpr int threads = row_warps * slices * warp_size;
};

/// Applies the scale and the tape to a warp's scores.
template <class Tape, class Scores, class... Masks>
class Masking {
 public:
  Masking(const AttentionArguments& attention, const Run& run, const auto& task, int row)
      : run_(run), origins_(attention.origins), scale_(attention.scale) {
    constexpr bool is_same_for_rows[] = {false, Masks::is_same_for_rows...};
    const auto& tensors = after<AttentionOperands<Tape::inputs>>(attention).tensors;
#pragma unroll
    for (int input = 1; input < Tape::inputs; ++input) {
      auto bytes = task.template rows_of<const char>(run, tensors[input], 0, task.first_key);
      bytes.head_stride *= tensors[input].head.width;
      bytes.wrap *= tensors[input].head.width;
#pragma unroll
      for (int i = 0; i < Scores::own_rows; ++i)
        starts_[i][input] = is_same_for_rows[input] ? bytes.first : bytes[row + Scores::row_of(i)];
      key_strides_[input] = tensors[input].column_stride();
    }
  }

  /// The step starts at `key` and has `keys`, and the warp's scores start at its `column`.
  void apply(Scores& scores, int64_t key, int keys, int column) const {
#pragma unroll
    for (int i = 0; i < Scores::own_rows; ++i) {
      const auto results = Tape::template evaluate<count>(
          run_, origins_, Inputs{*this, scores.values[i], i, key, keys, column});
#pragma unroll
      for (int j = 0; j < count; ++j) scores.values[i][j] = convert<float>(results[j]);
    }
    if (column + 4 * count <= keys) return;
#pragma unroll
    for (int j = 0; j < count; ++j) {
      if (column + Scores::column_of(j) < keys) continue;
#pragma unroll
      for (auto& row : scores.values) row[j] = math::lowest<float>;
    }
  }

 private:
  static constexpr int count = Scores::own_columns;

  /// It loads with no branch, so that all of a step's loads start together.
  struct Inputs {
    const Masking& masking;
    const float (&scores)[count];
    int row;
    int64_t key;
    int keys;
    int column;

    template <class T, int, int input>
    Pack<T, count> load() const {
      Pack<T, count> pack;
      if constexpr (input == 0) {
#pragma unroll
        for (int j = 0; j < count; ++j) pack[j] = scores[j] * masking.scale_;
      } else {
        constexpr int64_t known[] = {0, Masks::key_stride...};
        const int64_t stride = known[input] != math::unknown ? known[input] : masking.key_strides_[input];
        const T* const first = reinterpret_cast<const T*>(masking.starts_[row][input]) + key * stride;
#pragma unroll
        for (int j = 0; j < count; ++j)
          pack[j] = first[least<unsigned>(column + Scores::column_of(j), keys - 1) * stride];
      }
      return pack;
    }
  };

  const Run& run_;
  const math::Origin* origins_;
  float scale_;
  const char* starts_[Scores::own_rows][Tape::inputs];
  int64_t key_strides_[Tape::inputs];
};

/// A task's operands, on their way to shared memory.
template <class Q, class K, class V, class Tiling>
class AttentionTiles {
 public:
  using Queries = Tile<Q, Tiling::depth>;
  using Keys = Tile<K, Tiling::depth>;
  using Values = Tile<V, Tiling::width>;
  using Weights = Tile<float, Tiling::keys>;

  static Queries queries() { return Queries(shared_memory); }
  static Keys keys() { return Keys(shared_memory + keys_offset); }
  static Values values() { return Values(shared_memory + values_offset); }
  /// Only without the tensor cores, which take them from registers.
  static Weights weights() {
    return Weights(shared_memory + values_offset + Tiling::keys * Values::row_bytes);
  }

  AttentionTiles(const AttentionArguments& attention, const Run& run, const AttentionTask<Tiling>& task)
      : task_(task), depth_(attention.depth) {
    const auto& operands = after<AttentionOperands<1>>(attention);
    query_ = task.template rows_of<const Q>(run, operands.query, task.start, 0);
    key_ = {
        operands.key.template find<const K>(run, {task.batch, task.key_head, task.start + task.first_key, 0}),
        operands.key.row_stride(), 1};
    value_ = {operands.value.template find<const V>(
                  run, {task.batch, task.key_head, task.start + task.first_key, task.feature}),
              operands.value.row_stride(), 1};
  }

  /// The features from `k`, of the queries too unless those are there already.
  void fill_for_scores(int64_t key, int64_t k) const {
    if (!Tiling::holds_depth) fill_queries(k);
    const int64_t column = k + Keys::own_column();
    const int valid = up_to(chunk_size<K>, depth_ - column);
    const int last = up_to(Tiling::keys, task_.keys - key) - 1;
    const K* const first = key_.first + key * key_.row_stride + column;
    keys().template fill<Tiling::keys, Tiling::threads>(key_.has_aligned_chunks(), 1, [&](int row) {
      return Chunk<K>{first + least(row, last) * key_.row_stride, valid};
    });
    commit_copies();
  }

  void fill_queries(int64_t k) const {
    const int64_t column = k + Queries::own_column();
    const int valid = up_to(chunk_size<Q>, depth_ - column);
    queries().template fill<Tiling::rows, Tiling::threads>(query_.has_aligned_chunks(), 1, [&](int row) {
      return Chunk<Q>{query_[row] + column, valid};
    });
  }

  void fill_values(int64_t key) const {
    values().template fill<Tiling::keys, Tiling::threads>(value_, key, 0, task_.keys - key, task_.features);
    commit_copies();
  }

 private:
  static constexpr int keys_offset = Tiling::rows * Queries::row_bytes;
  static constexpr int values_offset = keys_offset + Tiling::keys * Keys::row_bytes;

  const AttentionTask<Tiling>& task_;
  int64_t depth_;
  HeadRows<const Q> query_;
  Matrix<K> key_;
  Matrix<V> value_;
};

/// A warp's test of whole chunks in shared memory. An exponent of all ones carries into the sign.
template <class T>
bool are_finite(const T* first, int count) {
  constexpr unsigned exponents = is_same<T, float>     ? 0x7F800000
                                 : is_same<T, Float16> ? 0x7C007C00
                                                       : 0x7F807F80;
  constexpr unsigned ones = exponents & ~(exponents << 1);
  unsigned carries = 0;
#pragma unroll 2
  for (int chunk = lane(); chunk < count / chunk_size<T>; chunk += warp_size) {
    const auto words = reinterpret_cast<const Pack<unsigned, 4>*>(first)[chunk];
#pragma unroll
    for (const unsigned word : words.values) carries |= (word & exponents) + ones;
  }
  return __all_sync(whole_warp, (carries & (exponents + ones)) == 0);
}

/// Leaves a task's weighted sums in shared memory, with a plane for each slice. Calls `enter`.
template <class Tape, class Q, class K, class V, class Tiling, class... Masks>
requires(Tiling::rows > 1) void attend(const AttentionArguments& attention, const Run& run,
                                       const AttentionTask<Tiling>& task) {
  using Scores = Sums<float, Tiling::warp_rows, Tiling::warp_keys>;
  const unsigned warp = threadIdx.x / warp_size;
  const unsigned row = warp % Tiling::row_warps * Tiling::warp_rows;
  const unsigned slice = Tiling::slices > 1 ? warp / Tiling::row_warps : 0;
  const unsigned column = slice * Tiling::warp_keys;
  const AttentionTiles<Q, K, V, Tiling> tiles(attention, run, task);
  const Masking<Tape, Scores, Masks...> masking(attention, run, task, row);
  WeightedSums<Tiling::warp_rows, Tiling::width> results;

  enter();
  if (task.keys > 0) {
    if (Tiling::holds_depth) tiles.fill_queries(0);
    tiles.fill_for_scores(0, 0);
  }
#pragma unroll 1
  for (int64_t key = 0; key < task.keys; key += Tiling::keys) {
    if (key > 0) await_copies();
    tiles.fill_values(key);
    if (key == 0) await_copies<1>();
    Scores scores;
#pragma unroll 1
    for (int64_t k = Tiling::depth;; k += Tiling::depth) {
      scores.template add_product<Tiling::depth, false>(tiles.queries().from(row, 0),
                                                        tiles.keys().from(column, 0));
      if (Tiling::holds_depth || k >= attention.depth) break;
      __syncthreads();
      tiles.fill_for_scores(key, k);
      await_copies();
    }
    masking.apply(scores, key, up_to(Tiling::keys, task.keys - key), column);
    await_copies();
    if (key + Tiling::keys < task.keys) tiles.fill_for_scores(key + Tiling::keys, 0);

    const auto values = tiles.values().from(column, 0);
    if (!results.weigh(scores, [&] {
          return Tape::inputs > 1 && are_finite(values.at(0, 0), Tiling::warp_keys * Tiling::width);
        }))
      continue;
    if constexpr (suits_tensor_cores<Q, K> && is_same<K, V>) {
      results.sums.template add_fragments<Tiling::warp_keys, true>(
          values, [&](int i, int k) { return scores.template fragment<V>(i, k); });
    } else {
      const auto weights = tiles.weights().from(row, column);
      scores.store([&](unsigned i, unsigned j) { return weights.at(i, j); });
      __syncwarp();
      results.sums.template add_product<Tiling::warp_keys, true>(weights, values);
    }
  }

  __syncthreads();
  results.store(reinterpret_cast<float*>(shared_memory) +
                (slice * Tiling::rows + row) * weighted_pitch<Tiling::width>);
  __syncthreads();
}

}  // namespace supple::cuda
