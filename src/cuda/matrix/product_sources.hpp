#pragma once

#include "cuda/matrix/product.hpp"

namespace supple::cuda {

/// How a product of one row is cut up: each warp holds `ahead` packs of each of its `columns`.
struct VectorTiling {
  int ahead;
  int columns;
  int line;  ///< The elements in a pack for each lane.
};

VectorTiling vector_tiling_for(const Product::Kind& kind, const Properties& gpu);

Source source_for(const Product::Kind& kind, const VectorTiling& tiling, const TapeCode& tape);
Source source_for(const Product::Kind& kind, const Tiling& tiling, const TapeCode& tape);

}  // namespace supple::cuda
