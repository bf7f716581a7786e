#include "cuda/matrix/tilings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>

namespace supple::cuda {
namespace {

// An estimate counts one multiprocessor's cycles, from the published rates of an A100 and an H100.
constexpr double bytes_per_cycle = 40;  // From the second-level cache, while all others read too.
constexpr double tensor_products_per_cycle = 1024;
constexpr double plain_products_per_cycle = 96;
constexpr double cycles_per_stage = 60;    // A barrier, and the first loads from shared memory.
constexpr double cycles_per_task = 400;    // Filling the pipeline, where other blocks do not hide that.
constexpr double cycles_per_result = 0.2;  // A short epilogue.
constexpr double cycles_to_meet = 1500;    // A fence, an atomic and a load, one after the other.
constexpr int64_t most_splits = 16;

/// Of a stage: a whole cache line.
constexpr int row_bytes = 128;

double cycles_of(const Tiling& tiling, const ProductTypes& types, int64_t tiles, int64_t splits,
                 int64_t stages, const Properties& gpu) {
  const double area = tiling.rows * tiling.columns;
  if (tiling.is_streamed()) {
    const double sums =
        static_cast<double>(stages) * std::max(types.stage_bytes(tiling) / 52.0, area * tiling.depth / 1800);
    return 1500 + static_cast<double>(divide_up(tiles, gpu.multiprocessors)) * std::max(sums, area * 0.1) +
           area * 0.1;
  }
  const double rate = types.suit_tensor_cores() ? tensor_products_per_cycle : plain_products_per_cycle;
  const double stage =
      cycles_per_stage + std::max(types.stage_bytes(tiling) / bytes_per_cycle, area * tiling.depth / rate);
  const double task = cycles_per_task + static_cast<double>(stages) * stage + area * cycles_per_result;
  const double merging =
      cycles_to_meet + static_cast<double>(splits * size_of(types.sum)) * area / bytes_per_cycle;
  return static_cast<double>(divide_up(tiles * splits, gpu.multiprocessors)) * task +
         (splits > 1 ? merging : 0);
}

/// The maps of the weights go by eights of columns, and have 32-bit coordinates.
bool can_stream(const ProductTypes& types, const ProductSizes& sizes, bool has_one_constant,
                const Properties& gpu) {
  constexpr int64_t most = INT32_MAX / 2;
  return gpu.has_warpgroups() && types.suit_tensor_cores() && has_one_constant && 0 < sizes.depth &&
         sizes.depth < most && std::ranges::all_of(sizes.parts, [](int64_t part) {
           return 0 < part && part < most && part % 8 == 0;
         });
}

}  // namespace

int ProductTypes::stage_bytes(const Tiling& tiling) const {
  return (tiling.rows * size_of(a) + tiling.columns * size_of(b)) * tiling.depth;
}

int ProductTypes::shared_bytes(const Tiling& tiling) const {
  constexpr int barrier_bytes = 8;
  if (tiling.is_streamed())
    return tiling.stages * stage_bytes(tiling) + (2 * tiling.stages + 2) * barrier_bytes;
  return std::max(tiling.stages * stage_bytes(tiling),
                  tiling.slices * tiling.rows * (tiling.columns + row_padding) * size_of(sum));
}

bool ProductSizes::are_known() const {
  return is_known(matrices) && is_known(rows) && is_known(depth) && std::ranges::all_of(parts, is_known);
}

int64_t ProductSizes::column_tiles(int columns) const {
  int64_t tiles = 0;
  for (const int64_t part : parts) tiles += divide_up(part, columns);
  return tiles;
}

std::vector<Tiling> tilings_for(const ProductTypes& types, const ProductSizes& sizes, bool has_one_constant,
                                const Properties& gpu) {
  // Each has four warps, and leaves room for a second block on an A100 or an H100: one of this kernel, which
  // works while the first waits, or one of the next, which starts loading its weights.
  const int line = row_bytes / size_of(types.suit_tensor_cores() ? types.a : types.sum);
  const Tiling medium{64, 64, line, 32, 32, 1, 4};
  if (types.sum != DataType::float32) return {medium};

  const int64_t widest = std::ranges::max(sizes.parts);
  const int columns =
      is_known(widest) ? static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp<int64_t>(widest, 16, 128)))
                       : 128;
  const int few = std::min(columns, 32);
  std::vector<Tiling> tilings{{32, few, 2 * line, 32, few, 4, 5}};
  if (columns >= 64) tilings.push_back(medium);
  if (columns <= 32) {
    tilings.push_back({128, columns, line, 32, columns, 1, 3});
  } else if (can_stream(types, sizes, has_one_constant, gpu)) {
    const int depth = streamed_depth;
    if (columns == 64) tilings.push_back({128, 64, depth, 128, 64, 1, 8, 2, 1});
    if (columns > 64) tilings.push_back({64, 128, depth, 64, 128, 1, 4, 1, 2});
    if (columns > 64) tilings.push_back({128, 128, depth, 128, 128, 1, 6, 2, 1});
  } else if (columns == 64 || !types.suit_tensor_cores()) {
    tilings.push_back({128, 64, line, 64, 32, 1, 3});
  } else {
    // Smaller warp tiles would wait for shared memory rather than for the tensor cores.
    const Tiling large{128, 128, line, 64, 64, 1, 3};
    const bool two_fit = 2 * types.shared_bytes(large) < gpu.shared_bytes;
    tilings.push_back(two_fit ? large : Tiling{128, 128, line / 2, 64, 64, 1, 4});
  }
  if (sizes.are_known()) return {tilings[schedule(tilings, types, sizes, gpu).tiling]};
  // One that is more than half empty never wins.
  while (is_known(sizes.rows) && tilings.size() > 1 && 2 * sizes.rows <= tilings.back().rows)
    tilings.pop_back();
  return tilings;
}

Schedule schedule(std::span<const Tiling> tilings, const ProductTypes& types, const ProductSizes& sizes,
                  const Properties& gpu) {
  Schedule best{};
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t index = 0; index < tilings.size(); ++index) {
    const Tiling& tiling = tilings[index];
    const int64_t tiles = std::max<int64_t>(
        sizes.matrices * divide_up(sizes.rows, tiling.rows) * sizes.column_tiles(tiling.columns), 1);
    const int64_t all_stages = std::max<int64_t>(divide_up(sizes.depth, tiling.depth), 1);
    const int64_t most = tiles > max_arrivals || tiling.is_streamed()
                             ? 1
                             : std::clamp<int64_t>(gpu.multiprocessors / tiles, 1, most_splits);
    for (int64_t wanted = 1; wanted <= most; ++wanted) {
      const int64_t stages = divide_up(all_stages, wanted);
      const int64_t splits = divide_up(all_stages, stages);
      const double cycles = cycles_of(tiling, types, tiles, splits, stages, gpu);
      if (cycles >= least) continue;
      least = cycles;
      best = {index, splits, stages * tiling.depth};
    }
  }
  return best;
}

}  // namespace supple::cuda
