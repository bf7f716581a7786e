#include <algorithm>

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

Source source_for(const math::Attention& attention, const AttentionTiling& tiling, const TapeCode& tape) {
  std::string call = "attention<Tape";
  for (const math::Operand* operand : {&attention.query, &attention.key, &attention.value, &attention.output})
    call += ", " + type_name(operand->address.type);
  call += fmt::format(", AttentionTiling<{}, {}, {}, {}, {}, {}, {}>", tiling.row_warps, tiling.slices,
                      tiling.warp_rows, tiling.warp_keys, tiling.depth, tiling.width,
                      is_known(attention.depth) && attention.depth <= tiling.depth);
  for (const auto& [address, strides] : operands_of(attention.scores, tape)) {
    call += fmt::format(", Mask<{}, {}>",
                        strides[3] == 0 || strides[3] == 1 ? std::to_string(strides[3]) : "math::unknown",
                        strides[1] == 0 && strides[2] == 0);
  }
  return {.header = "cuda/matrix/kernels/attention.cuh",
          .call = call + ">",
          .definitions = tape.definition,
          .threads = tiling.threads(),
          .shared_bytes = shared_bytes(attention, tiling),
          .resident_blocks = 2};
}

class Attention {
 public:
  using Parameters = math::Attention;

  Attention(const Parameters& attention, Device& device) : tape_(attention.scores.tape, device) {
    const auto form = [&](bool has_slices) {
      const AttentionTiling tiling = tiling_for(attention, has_slices);
      return Form{tiling, device.function(source_for(attention, tiling, tape_))};
    };
    const auto sizes = {attention.batch, attention.heads, attention.key_heads, attention.queries,
                        attention.value_depth};
    if (std::ranges::all_of(sizes, is_known) && attention.key_heads > 0) {
      for_few_ = for_many_ = form(has_few_rows(attention, tiling_for(attention, false), device.properties()));
    } else {
      for_few_ = form(true);
      for_many_ = attention.queries == 1 ? for_few_ : form(false);
    }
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
    const Form& form = has_few_rows(attention, for_many_.tiling, steps.properties()) ? for_few_ : for_many_;
    const Sizes tiles = tiles_of(attention, form.tiling);
    const int64_t count = product_of(tiles);

    // The grid and the scratch do not depend on the keys, so one graph serves a cache as it grows.
    const int64_t room =
        count > max_arrivals
            ? 1
            : std::clamp<int64_t>(steps.properties().multiprocessors / count, 1, most_splits);
    const int64_t split_keys =
        round_up(std::max(divide_up(attention.keys, room), least_split_keys), form.tiling.keys());
    const int64_t splits = std::max<int64_t>(divide_up(attention.keys, split_keys), 1);
    steps.launch(
        form.function, steps.blocks(count * room),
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
            .partials = room > 1 ? steps.scratch(count * room * form.tiling.plane_bytes()) : math::Address{},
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
  struct Form {
    AttentionTiling tiling{};
    SharedFunction function;
  };

  static int64_t rows_of(const Parameters& attention) {
    return attention.queries * (attention.heads / attention.key_heads);
  }

  static Sizes tiles_of(const Parameters& attention, const AttentionTiling& tiling) {
    return {attention.batch, attention.key_heads, divide_up(rows_of(attention), tiling.rows()),
            divide_up(attention.value_depth, tiling.width)};
  }

  /// Whether the tiling for many rows would leave most of its warps idle, or most of the GPU.
  static bool has_few_rows(const Parameters& attention, const AttentionTiling& tiling,
                           const Properties& gpu) {
    return 4 * rows_of(attention) <= tiling.rows() ||
           3 * product_of(tiles_of(attention, tiling)) < gpu.multiprocessors;
  }

  TapeCode tape_;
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
