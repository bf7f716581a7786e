#pragma once

// How a product is cut into the work of blocks.

#include <string>

#include "cuda/matrix/views.hpp"

namespace supple::cuda {

/// A block sums a tile of `rows` by `columns`. Its operands pass through shared memory in `stages` of
/// `depth`, and with several `slices`, warps share a stage's depth as well as the tile.
///
/// With any `teams` it is a streamed product, in which whole warpgroups stand for the warps.
struct Tiling {
  int rows, columns, depth, warp_rows, warp_columns, slices, stages;
  int teams = 0;
  int resident_blocks = 2;

  bool is_streamed() const { return teams > 0; }
  int threads() const {
    const int warps = rows / warp_rows * (columns / warp_columns) * slices;
    return is_streamed() ? (1 + teams * warps) * warpgroup_size : warps * warp_size;
  }
};

struct ProductTypes {
  DataType a, b, sum;

  bool suit_tensor_cores() const { return a == b && is_half(a); }
  int stage_bytes(const Tiling& tiling) const;
  int shared_bytes(const Tiling& tiling) const;
};

struct ProductSizes {
  int64_t matrices;
  int64_t rows;
  int64_t depth;
  Sizes parts;  ///< The columns of each.

  bool are_known() const;
  int64_t column_tiles(int columns) const;
};

struct Schedule {
  std::size_t tiling;
  int64_t splits;
  int64_t split_depth;
};

/// Those that some sizes of this kind may need, which may be `unknown`. With `has_one_constant`, the right
/// side is constant and the same for all matrices.
std::vector<Tiling> tilings_for(const ProductTypes& types, const ProductSizes& sizes, bool has_one_constant,
                                const Properties& gpu);

/// The quickest, by an estimate.
Schedule schedule(std::span<const Tiling> tilings, const ProductTypes& types, const ProductSizes& sizes,
                  const Properties& gpu);

}  // namespace supple::cuda
