#include "cuda/matrix/product_sources.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace supple::cuda {
namespace {

/// Integers wrap, so the signed ones are summed as unsigned.
std::string element_name(DataType type) {
  return is_integer(type) ? word_name(size_of(type)) : type_name(type);
}

/// The instruction names each of its sums, so no template can spell it for any number of columns.
std::string multiply_definition(int columns, DataType type) {
  const int count = columns / 2;
  std::string names;
  std::string operands;
  for (int i = 0; i < count; ++i) {
    names += fmt::format("{}%{}", i > 0 ? ", " : "", i);
    operands += fmt::format(R"({}"+f"(sums[{}]))", i > 0 ? ", " : "", i);
  }
  return fmt::format(R"(struct Multiply {{
  static void add(float (&sums)[{0}], std::uint64_t left, std::uint64_t right, int keeps) {{
    asm volatile("{{ .reg .pred keeps; setp.ne.b32 keeps, %{1}, 0;"
                 " wgmma.mma_async.sync.aligned.m64n{2}k16.f32.{3}.{3} {{{4}}}, %{0}, %{5}, keeps, 1, 1, 0, 0; }}"
                 : {6} : "l"(left), "l"(right), "r"(keeps));
  }}
}};
)",
                     count, count + 2, columns, type == DataType::float16 ? "f16" : "bf16", names, count + 1,
                     operands);
}

std::string streamed_name(const Tiling& tiling, bool has_windows) {
  constexpr int all_registers = 1 << 16;
  const auto whole = [](int registers) { return registers / 8 * 8; };
  const int groups = tiling.threads() / warpgroup_size;
  const int each = whole(all_registers / (tiling.resident_blocks * tiling.threads()));
  const int for_fillers = has_windows ? 72 : 56;
  const int for_teams = std::min(whole((groups * each - for_fillers) / (groups - 1)), 240);
  const bool shifts = for_teams > each;
  return fmt::format("StreamedTiling<{}, {}, {}, {}, {}, {}, {}>", tiling.rows, tiling.columns,
                     tiling.warp_rows, tiling.teams, tiling.stages, shifts ? for_fillers : 0,
                     shifts ? for_teams : 0);
}

}  // namespace

VectorTiling vector_tiling_for(const Product::Kind& kind, const Properties& gpu) {
  constexpr int64_t most_packs = 16;  // They take 64 registers.
  const int line = warp_size * std::min(chunk_size_of(kind.types.a), chunk_size_of(kind.types.b));
  VectorTiling tiling{static_cast<int>(std::clamp<int64_t>(divide_up(kind.sizes.depth, line), 1, most_packs)),
                      1, line};
  // Few blocks leave room for those of the next kernels, which meanwhile load their own weights.
  while (2 * tiling.columns * tiling.ahead <= most_packs &&
         kind.sizes.column_tiles(vector_warps * tiling.columns) > gpu.multiprocessors) {
    tiling.columns *= 2;
  }
  return tiling;
}

Source source_for(const Product::Kind& kind, const VectorTiling& tiling, const TapeCode& tape) {
  const ProductTypes& types = kind.types;
  return {.header = "cuda/matrix/kernels/matrix_vector.cuh",
          .call = fmt::format("matrix_vector<Tape, {}, {}, {}, {}, {}>", type_name(types.a),
                              type_name(types.b), tiling.ahead, tiling.columns, kind.batch_axes + 2),
          .definitions = tape.definition,
          .threads = vector_warps * warp_size,
          .shared_bytes = tiling.ahead * tiling.line * size_of(types.a),
          .resident_blocks = 3};
}

Source source_for(const Product::Kind& kind, const Tiling& tiling, const TapeCode& tape) {
  constexpr const char* layouts[] = {"weights", "by_columns", "by_rows"};
  const ProductTypes& types = kind.types;
  const std::string sum = element_name(types.sum);
  Source source{.definitions = types.sum == DataType::float32 ? tape.definition
                                                              : fmt::format("using Tape = NoTape<{}>;", sum),
                .threads = tiling.threads(),
                .shared_bytes = types.shared_bytes(tiling),
                .resident_blocks = tiling.resident_blocks};
  if (tiling.is_streamed()) {
    source.header = "cuda/matrix/kernels/streamed_product.cuh";
    source.call =
        fmt::format("streamed_product<Tape, {}, {}, Multiply, {}, {}>", type_name(types.a),
                    streamed_name(tiling, kind.window_axes > 0), kind.batch_axes + 2, kind.window_axes);
    source.definitions += multiply_definition(tiling.columns, types.a);
  } else {
    source.header = "cuda/matrix/kernels/product.cuh";
    source.call =
        fmt::format("product<Tape, {}, {}, {}, Tiling<{}, {}, {}, {}, {}, {}, {}>, Right::{}, {}, {}>",
                    element_name(types.a), element_name(types.b), sum, tiling.rows, tiling.columns,
                    tiling.depth, tiling.warp_rows, tiling.warp_columns, tiling.slices, tiling.stages,
                    layouts[static_cast<int>(kind.right)], kind.batch_axes + 2, kind.window_axes);
  }
  return source;
}

}  // namespace supple::cuda
