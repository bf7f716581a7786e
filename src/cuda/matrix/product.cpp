#include "cuda/matrix/product.hpp"

#include <algorithm>

#include "cuda/kernels/lines.hpp"
#include "cuda/matrix/product_sources.hpp"

namespace supple::cuda {
namespace {

/// Lays out all that follows the `ProductArguments`.
void append_factors(const Factors& factors, int tile_columns, const TensorMaps* maps, Steps& steps) {
  for (const int64_t size : factors.batch) steps.append(Divisor(size));
  factors.a.append_to(steps);
  factors.bias.append_to(steps);
  for (const View& tensor : factors.tensors) tensor.append_to(steps);
  if (!factors.windows.axes.empty()) factors.windows.append_to(steps, factors.tap_depth);
  Part part{};
  for (std::size_t index = 0; const auto& [columns, b] : factors.parts) {
    part = {part.end_column, part.end_column + columns, part.end_tile,
            part.end_tile + divide_up(columns, tile_columns),
            maps != nullptr ? maps->of_part(index++) : nullptr};
    steps.append(part);
    b.append_to(steps);
  }
}

}  // namespace

ProductSizes Factors::sizes() const {
  ProductSizes sizes{product_of(batch), rows, depth, Sizes(parts.size())};
  std::ranges::transform(parts, sizes.parts.begin(), &Part::columns);
  return sizes;
}

Product::Product(const Kind& kind, const math::Tape& epilogue, Device& device)
    : types_(kind.types), tape_(epilogue, device) {
  const int64_t rows = kind.sizes.rows;
  if (kind.right == Right::weights && kind.window_axes == 0 && (rows == 1 || !is_known(rows))) {
    const VectorTiling tiling = vector_tiling_for(kind, device.properties());
    for_one_row_ = device.function(source_for(kind, tiling, tape_));
    one_row_columns_ = vector_warps * tiling.columns;
    takes_norm_ = tiling.ahead <= most_normed_packs && kind.sizes.depth % row_pack_size == 0;
    if (rows == 1) return;
  }
  tilings_ = tilings_for(types_, kind.sizes, !kind.weights.empty(), device.properties());
  for (const Tiling& tiling : tilings_) {
    functions_.push_back(device.function(source_for(kind, tiling, tape_)));
    std::optional<TensorMaps>& maps = maps_.emplace_back();
    if (tiling.is_streamed()) maps.emplace(tiling, kind.sizes, kind.weights, kind.left_pitch, device);
  }
}

void Product::launch(const Factors& factors, Steps& steps) const {
  const ProductSizes sizes = factors.sizes();
  const bool is_one_row = factors.rows == 1 && for_one_row_;
  const Schedule plan =
      is_one_row ? Schedule{0, 1, factors.depth} : schedule(tilings_, types_, sizes, steps.properties());
  const int rows = is_one_row ? 1 : tilings_[plan.tiling].rows;
  const int columns = is_one_row ? one_row_columns_ : tilings_[plan.tiling].columns;

  // Blocks that run together cover all of the shorter side, so the longer one is read from memory only once.
  const int64_t row_tiles = divide_up(factors.rows, rows);
  const int64_t column_tiles = sizes.column_tiles(columns);
  const int64_t tasks = sizes.matrices * row_tiles * column_tiles * plan.splits;
  const math::Address partials = plan.splits > 1
                                     ? steps.scratch(tasks * rows * columns * size_of(types_.sum), types_.sum)
                                     : math::Address{};
  const TensorMaps* maps = !is_one_row && maps_[plan.tiling] ? &maps_[plan.tiling].value() : nullptr;
  Grid grid = steps.blocks(tasks);
  if (maps != nullptr)
    grid.x = std::min<unsigned>(grid.x,
                                tilings_[plan.tiling].resident_blocks * steps.properties().multiprocessors);
  if (is_one_row && takes_norm_ && sizes.matrices == 1) steps.declare({factors.a.address, factors.depth});
  steps.launch(is_one_row ? for_one_row_ : functions_[plan.tiling], grid,
               ProductArguments{.rows = factors.rows,
                                .depth = factors.depth,
                                .tasks = tasks,
                                .split_depth = plan.split_depth,
                                .splits = Divisor(plan.splits),
                                .inner_tiles = Divisor(std::min(row_tiles, column_tiles)),
                                .outer_tiles = Divisor(std::max(row_tiles, column_tiles)),
                                .rows_are_inner = row_tiles < column_tiles ? 1 : 0,
                                .partials = partials,
                                .origins = tape_.origins(),
                                .next_weights = reinterpret_cast<const char*>(factors.next_weights.data()),
                                .next_bytes = std::ssize(factors.next_weights),
                                .left_map = maps != nullptr ? maps->of_left(factors.a) : nullptr,
                                .left_origin = maps != nullptr ? maps->origin() : nullptr});
  append_factors(factors, columns, maps, steps);
}

}  // namespace supple::cuda
