#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "cuda/matrix/kernels.hpp"
#include "cuda/matrix/views.hpp"
#include "cuda/tape.hpp"
#include "math/kernels.hpp"

namespace supple::cuda {
namespace {

constexpr int block_warps = 4;
constexpr int64_t most_splits = 16;
/// A shorter split would not pay for combining the results.
constexpr int64_t least_split_keys = 256;

/// Each warp has `warp_rows`, and `warp_keys` of a step. A block has `row_warps` along the rows, and `slices`
/// along the keys.
struct AttentionTiling {
  int row_warps, slices, warp_rows, warp_keys;
  int depth;  ///< Of the queries and keys in shared memory. Deeper ones pass through in turns.
  int width;  ///< Of the values. Wider ones take several blocks, which each sum the scores.

  int rows() const { return row_warps * warp_rows; }
  int keys() const { return slices * warp_keys; }
  int threads() const { return row_warps * slices * warp_size; }
  int plane_bytes() const { return rows() * (width + row_padding) * int{sizeof(float)}; }
};

bool suits_tensor_cores(const math::Attention& attention) {
  const DataType type = attention.query.address.type;
  return is_half(type) && attention.key.address.type == type && attention.value.address.type == type;
}

/// With `slices`, it is the form for few rows.
AttentionTiling tiling_for(const math::Attention& attention, bool has_slices) {
  const auto fitted = [](int64_t size, int most) {
    return static_cast<int>(is_known(size) ? std::clamp<int64_t>(round_up(size, 16), 16, most) : 64);
  };
  const bool is_narrow = suits_tensor_cores(attention);
  const int depth = fitted(attention.depth, is_narrow ? 256 : 128);
  const int width = fitted(attention.value_depth, 128);
  // No form needs more than 80 KiB of shared memory.
  const int key_bytes = (depth + width) * (is_narrow ? 2 : 4);
  if (has_slices) return {1, block_warps, 16, key_bytes <= 512 ? 32 : 16, depth, width};
  // Twice the rows halve the loads from shared memory, where the registers allow it.
  return {
      block_warps, 1,    is_narrow && key_bytes <= 256 && width <= 64 ? 32 : 16, key_bytes <= 512 ? 64 : 32,
      depth,       width};
}

int shared_bytes(const math::Attention& attention, const AttentionTiling& tiling) {
  const auto width_of = [](const math::Operand& operand) { return size_of(operand.address.type); };
  const int weight_bytes = suits_tensor_cores(attention) ? 0 : sizeof(float);
  const int operands =
      tiling.rows() * (tiling.depth * width_of(attention.query) + tiling.keys() * weight_bytes) +
      tiling.keys() * (tiling.depth * width_of(attention.key) + tiling.width * width_of(attention.value));
  return std::max(operands, tiling.slices * tiling.plane_bytes());
}

/// A function, and the work of one of its blocks at a time.
struct Form {
  int rows = 0;
  int keys = 0;
  int width = 0;
  SharedFunction function;

  int plane_bytes() const { return rows * (width + row_padding) * int{sizeof(float)}; }
};

Source source_for(const math::Attention& attention, const std::string& tiling, const TapeCode& tape) {
  std::string call = "attention<Tape";
  for (const math::Operand* operand : {&attention.query, &attention.key, &attention.value, &attention.output})
    call += ", " + type_name(operand->address.type);
  call += ", " + tiling;
  for (const auto& [address, strides] : operands_of(attention.scores, tape)) {
    call += fmt::format(", Mask<{}, {}>",
                        strides[3] == 0 || strides[3] == 1 ? std::to_string(strides[3]) : "math::unknown",
                        strides[1] == 0 && strides[2] == 0);
  }
  return {.header = "cuda/matrix/kernels/attention.cuh", .call = call + ">", .definitions = tape.definition};
}

Form tiled_form(const math::Attention& attention, const AttentionTiling& tiling, const TapeCode& tape,
                Device& device) {
  Source source =
      source_for(attention,
                 fmt::format("AttentionTiling<{}, {}, {}, {}, {}, {}, {}>", tiling.row_warps, tiling.slices,
                             tiling.warp_rows, tiling.warp_keys, tiling.depth, tiling.width,
                             is_known(attention.depth) && attention.depth <= tiling.depth),
                 tape);
  source.threads = tiling.threads();
  source.shared_bytes = shared_bytes(attention, tiling);
  source.resident_blocks = 2;
  return {tiling.rows(), tiling.keys(), tiling.width, device.function(std::move(source))};
}

/// It has no function unless a warp can share a key's features.
Form row_form(const math::Attention& attention, const TapeCode& tape, Device& device) {
  constexpr int threads = 256;
  const int count =
      std::max(chunk_size_of(attention.key.address.type), chunk_size_of(attention.value.address.type));
  const int64_t features = std::max(attention.depth, attention.value_depth);
  if (!is_known(attention.depth) || !is_known(attention.value_depth) || features > int64_t{warp_size} * count)
    return {};
  const auto team = static_cast<int>(std::bit_ceil<std::uint64_t>(divide_up(features, count)));
  const int ahead = 32 / count;
  Source source =
      source_for(attention, fmt::format("RowTiling<{}, {}, {}, {}>", count, team, ahead, threads), tape);
  Form form{1, ahead * threads / team, team * count};
  source.threads = threads;
  source.shared_bytes = (1 + threads / warp_size) * form.plane_bytes();
  form.function = device.function(std::move(source));
  return form;
}

class Attention {
 public:
  using Parameters = math::Attention;

  Attention(const Parameters& attention, Device& device) : tape_(attention.scores.tape, device) {
    const AttentionTiling large = tiling_for(attention, false);
    for_many_ = {large.rows(), large.keys(), large.width};
    const auto sizes = {attention.batch, attention.heads, attention.key_heads, attention.queries,
                        attention.value_depth};
    const bool is_fixed = std::ranges::all_of(sizes, is_known) && attention.key_heads > 0;
    if (attention.queries == 1 || !is_known(attention.queries)) for_one_ = row_form(attention, tape_, device);
    if (is_fixed && goes_by_rows(attention, device.properties())) return;
    const bool may_be_few = !is_fixed || has_few_rows(attention, device.properties());
    if (may_be_few) for_few_ = tiled_form(attention, tiling_for(attention, true), tape_, device);
    if (is_fixed ? !may_be_few : attention.queries != 1)
      for_many_ = tiled_form(attention, large, tape_, device);
  }

  void bind(const Parameters& attention, Steps& steps) const { launch(attention, {}, steps); }

  static std::string describe(const Parameters& attention, runtime::Stream& /*stream*/) {
    return fmt::format("batch={} heads={} key_heads={} queries={} keys={} depth={} value_depth={}",
                       attention.batch, attention.heads, attention.key_heads, attention.queries,
                       attention.keys, attention.depth, attention.value_depth);
  }

 protected:
  /// `starts` is absent unless the items have lengths of their own.
  void launch(const Parameters& attention, math::Address starts, Steps& steps) const {
    const Form& form = goes_by_rows(attention, steps.properties())                          ? for_one_
                       : !for_many_.function || has_few_rows(attention, steps.properties()) ? for_few_
                                                                                            : for_many_;
    const Sizes tiles = tiles_of(attention, form);
    const int64_t count = product_of(tiles);

    const int64_t room =
        count > max_arrivals
            ? 1
            : std::clamp<int64_t>(steps.properties().multiprocessors / count, 1, most_splits);
    const int64_t split_keys =
        round_up(std::max(divide_up(attention.keys, room), least_split_keys), form.keys);
    const int64_t splits = std::max<int64_t>(divide_up(attention.keys, split_keys), 1);
    steps.launch(
        form.function, steps.blocks(count * splits),
        AttentionArguments{
            .rows = rows_of(attention),
            .keys = attention.keys,
            .depth = attention.depth,
            .value_depth = attention.value_depth,
            .tasks = count * splits,
            .split_keys = split_keys,
            .splits = Divisor(splits),
            .tiles = {Divisor(tiles[0]), Divisor(tiles[1]), Divisor(tiles[2]), Divisor(tiles[3])},
            .group = Divisor(attention.heads / attention.key_heads),
            .partials = splits > 1 ? steps.scratch(count * splits * form.plane_bytes()) : math::Address{},
            .starts = starts,
            .origins = tape_.origins(),
            .scale = attention.scale,
            .zero_nan = attention.zero_nan || attention.keys == 0 ? 1 : 0});
    for (const math::Operand& operand : {attention.query, attention.key, attention.value, attention.output}) {
      View view = View::of(operand);
      if (starts) view.strides[0] = 0;
      view.append_to(steps);
    }
    for (const math::Operand& mask : operands_of(attention.scores, tape_)) append_operand(steps, mask);
  }

 private:
  static int64_t rows_of(const Parameters& attention) {
    return attention.queries * (attention.heads / attention.key_heads);
  }

  static Sizes tiles_of(const Parameters& attention, const Form& form) {
    return {attention.batch, attention.key_heads, divide_up(rows_of(attention), form.rows),
            divide_up(attention.value_depth, form.width)};
  }

  /// Heads that share their keys then each read them, which pays only until the GPU is full.
  bool goes_by_rows(const Parameters& attention, const Properties& gpu) const {
    return for_one_.function && attention.queries == 1 &&
           (attention.heads == attention.key_heads ||
            attention.batch * attention.heads <= gpu.multiprocessors);
  }

  /// Whether the tiling for many rows would leave most of its warps idle, or most of the GPU.
  bool has_few_rows(const Parameters& attention, const Properties& gpu) const {
    return 4 * rows_of(attention) <= for_many_.rows ||
           3 * product_of(tiles_of(attention, for_many_)) < gpu.multiprocessors;
  }

  TapeCode tape_;
  Form for_one_;
  Form for_few_;
  Form for_many_;
};

struct RaggedAttention : Attention {
  using Parameters = math::RaggedAttention;
  using Attention::Attention;

  void bind(const Parameters& attention, Steps& steps) const { launch(attention, attention.starts, steps); }
};

}  // namespace

void add_attention_kernels(runtime::KernelRegistry& registry, Device& device) {
  add_kernel<Attention>(registry, device);
  add_kernel<RaggedAttention>(registry, device);
}

}  // namespace supple::cuda
