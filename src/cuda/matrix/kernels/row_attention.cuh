#pragma once

// Attention for one query and head at a time, as in decoding. There is little to compute, so what counts is
// to have all keys and values on their way at once, straight to registers.

#include "cuda/matrix/kernels/attention_tasks.cuh"

namespace supple::cuda {

/// A `team` of lanes shares a key, with `count` features each, and has `ahead` keys at a time.
template <int count_, int team_, int ahead_, int threads_>
struct RowTiling {
  static constexpr int count = count_, team = team_, ahead = ahead_, threads = threads_;
  static constexpr int rows = 1, slices = 1, width = team * count, teams = threads / team;
};

/// With zeros past the first `valid`.
template <int count, class T>
Pack<T, count> read_features(const T* first, int valid) {
  Pack<T, count> pack;
#pragma unroll
  for (int i = 0; i < count; ++i) pack[i] = i < valid ? first[i] : T{};
  return pack;
}

/// A lane's features of the keys or of the values. Those past the last are zeros.
template <class T, class Tiling>
class KeyShare {
 public:
  KeyShare(const Strided<4>& tensor, int64_t features, const Run& run, const AttentionTask<Tiling>& task)
      : stride_(tensor.row_stride()) {
    const int feature = threadIdx.x % Tiling::team * Tiling::count;
    first_ =
        tensor.template find<const T>(run, {task.batch, task.key_head, task.start + task.first_key, feature});
    valid_ = up_to(Tiling::count, features - feature);
    is_plain_ = valid_ == Tiling::count && Matrix<T>{first_, stride_, 1}.has_aligned_chunks();
  }

  void prefetch(int64_t key) const {
    if (valid_ > 0) prefetch_line(first_ + key * stride_);
  }

  void fetch(const auto& key_at) {
    if (is_plain_) {
#pragma unroll
      for (int i = 0; i < Tiling::ahead; ++i)
        packs[i] = fetch_aligned<Tiling::count>(first_ + key_at(i) * stride_);
    } else {
#pragma unroll
      for (int i = 0; i < Tiling::ahead; ++i)
        packs[i] = __builtin_bit_cast(Fetched<T, Tiling::count>,
                                      read_features<Tiling::count>(first_ + key_at(i) * stride_, valid_));
    }
  }

  Fetched<T, Tiling::count> packs[Tiling::ahead];

 private:
  const T* first_;
  int64_t stride_;
  int valid_;
  bool is_plain_;
};

/// The tape's operands for a team's keys.
template <class Tape, int ahead, class KeyAt>
struct RowMasks {
  const char* const (&starts)[Tape::inputs];
  const int64_t (&strides)[Tape::inputs];
  const KeyAt& key_at;

  template <class T, int, int input>
  Fetched<T, ahead> load() const {
    Pack<T, ahead> pack;
#pragma unroll
    for (int i = 0; i < ahead; ++i)
      pack[i] = reinterpret_cast<const T*>(starts[input])[key_at(i) * strides[input]];
    return __builtin_bit_cast(Fetched<T, ahead>, pack);
  }
};

/// Leaves the weighted sums of all teams in shared memory, as one row.
template <class Tiling>
void pool_teams(Pack<float, Tiling::count> sums, float largest, float total) {
  constexpr int pitch = weighted_pitch<Tiling::width>;
  constexpr int warps = Tiling::threads / warp_size;
  const float highest = combine_team(largest, Tiling::threads, math::lowest<float>,
                                     [](float a, float b) { return larger(a, b); });
  const float factor = weight_of(largest, reference_for(highest));
  const auto over_warp = [](float x) {
#pragma unroll
    for (int distance = Tiling::team; distance < warp_size; distance *= 2)
      x += __shfl_xor_sync(whole_warp, x, distance);
    return x;
  };
  total = over_warp(total * factor);
#pragma unroll
  for (float& sum : sums.values) sum = over_warp(sum * without_nan(factor));

  float* const result = reinterpret_cast<float*>(shared_memory);
  float* const own = result + (1 + threadIdx.x / warp_size) * pitch;
  if (lane() < Tiling::team)
    *reinterpret_cast<Pack<float, Tiling::count>*>(own + lane() * Tiling::count) = sums;
  if (lane() == 0) own[Tiling::width + 1] = total;
  __syncthreads();
  for (int i = threadIdx.x; i <= Tiling::width; i += Tiling::threads) {
    const int column = i < Tiling::width ? i : Tiling::width + 1;
    float sum = 0;
#pragma unroll
    for (int warp = 1; warp <= warps; ++warp) sum += result[warp * pitch + column];
    result[column] = sum;
  }
  if (threadIdx.x == 0) result[Tiling::width] = highest;
  __syncthreads();
}

/// As the other `attend`.
template <class Tape, class Q, class K, class V, class Tiling, class... Masks>
requires(Tiling::rows == 1) void attend(const AttentionArguments& attention, const Run& run,
                                        const AttentionTask<Tiling>& task) {
  constexpr int count = Tiling::count;
  constexpr int ahead = Tiling::ahead;
  const auto& operands = after<AttentionOperands<Tape::inputs>>(attention);
  const int feature = threadIdx.x % Tiling::team * count;
  const int own_key = threadIdx.x / Tiling::team;
  const Q* const query_start = task.template rows_of<const Q>(run, operands.query, task.start, feature)[0];
  const int valid = up_to(count, attention.depth - feature);
  KeyShare<K, Tiling> keys(operands.key, attention.depth, run, task);
  KeyShare<V, Tiling> values(operands.value, attention.value_depth, run, task);
  const char* mask_starts[Tape::inputs];
  int64_t mask_strides[Tape::inputs];
#pragma unroll
  for (int input = 1; input < Tape::inputs; ++input) {
    const Strided<4>& mask = operands.tensors[input];
    mask_starts[input] = mask.template find<const char>(
        run, {task.batch, task.key_head * task.group.size + task.head, task.query, task.first_key});
    mask_strides[input] = mask.column_stride();
  }
  const float scale = attention.scale;
  const math::Origin* const origins = attention.origins;
  // Most of a cache was written long before, and the weights have since pushed it out to memory.
#pragma unroll 1
  for (int key = own_key; key < least<int64_t>(task.keys, ahead * Tiling::teams); key += Tiling::teams) {
    keys.prefetch(key);
    values.prefetch(key);
  }
  enter();

  const Pack<Q, count> query = read_features<count>(query_start, valid);
  Pack<float, count> sums{};
  float largest = math::lowest<float>;
  float total = 0;
#pragma unroll 1
  for (int64_t first = 0; first < task.keys; first += ahead * Tiling::teams) {
    // Keys past the last repeat it, so that the tape sees only scores that exist.
    const int last = up_to(ahead * Tiling::teams, task.keys - first) - 1;
    const auto key_at = [&](int i) { return first + least(own_key + i * Tiling::teams, last); };
    keys.fetch(key_at);
    values.fetch(key_at);
    typename Tape::template Others<ahead> masks;
    masks.fetch(RowMasks<Tape, ahead, decltype(key_at)>{mask_starts, mask_strides, key_at});

    Pack<float, ahead> scores;
#pragma unroll
    for (int i = 0; i < ahead; ++i) {
      float score = 0;
#pragma unroll
      for (int n = 0; n < count; ++n) score += convert<float>(query[n]) * convert<float>(keys.packs[i][n]);
      scores[i] = sum_team(score, Tiling::team) * scale;
    }
    scores = convert<float>(masks.evaluate(run, origins, scores));
    float highest = largest;
#pragma unroll
    for (int i = 0; i < ahead; ++i) {
      if (own_key + i * Tiling::teams > last) scores[i] = math::lowest<float>;
      highest = larger(highest, scores[i]);
    }
    const float reference = reference_for(highest);
    const float factor = weight_of(largest, reference);
    largest = highest;
    total *= factor;
#pragma unroll
    for (float& sum : sums.values) sum *= without_nan(factor);
#pragma unroll
    for (int i = 0; i < ahead; ++i) {
      if (own_key + i * Tiling::teams > last) break;
      const float weight = weight_of(scores[i], reference);
      total += weight;
#pragma unroll
      for (int n = 0; n < count; ++n) sums[n] += without_nan(weight) * convert<float>(values.packs[i][n]);
    }
  }
  pool_teams<Tiling>(sums, largest, total);
}

}  // namespace supple::cuda
