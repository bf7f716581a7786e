#include "cuda/matrix/product.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace supple::cuda {
namespace {

/// Integers wrap, so the signed ones are summed as unsigned.
std::string element_name(DataType type) {
  return is_integer(type) ? word_name(size_of(type)) : type_name(type);
}

Source matrix_vector_source(const Product::Kind& kind, const TapeCode& tape) {
  constexpr int64_t most_ahead = 16;  // They take 64 registers.
  const ProductTypes& types = kind.types;
  const int line = warp_size * std::min(chunk_size_of(types.a), chunk_size_of(types.b));
  const auto ahead = static_cast<int>(std::min(divide_up(kind.sizes.depth, line), most_ahead));
  return {.header = "cuda/matrix/kernels/matrix_vector.cuh",
          .call = fmt::format("matrix_vector<Tape, {}, {}, {}, {}>", type_name(types.a), type_name(types.b),
                              ahead, kind.batch_axes + 2),
          .definitions = tape.definition,
          .threads = vector_columns * warp_size,
          .shared_bytes = ahead * line * size_of(types.a),
          .resident_blocks = 4};
}

Source product_source(const Product::Kind& kind, const Tiling& tiling, const TapeCode& tape) {
  constexpr const char* layouts[] = {"weights", "by_columns", "by_rows"};
  const ProductTypes& types = kind.types;
  const std::string sum = element_name(types.sum);
  return {.header = "cuda/matrix/kernels/product.cuh",
          .call = fmt::format("product<Tape, {}, {}, {}, {}, Right::{}, {}, {}>", element_name(types.a),
                              element_name(types.b), sum, tiling.name(),
                              layouts[static_cast<int>(kind.right)], kind.batch_axes + 2, kind.window_axes),
          .definitions =
              types.sum == DataType::float32 ? tape.definition : fmt::format("using Tape = NoTape<{}>;", sum),
          .threads = tiling.threads(),
          .shared_bytes = types.shared_bytes(tiling),
          .resident_blocks = 2};
}

/// Lays out all that follows the `ProductArguments`.
void append_factors(const Factors& factors, int tile_columns, Steps& steps) {
  for (const int64_t size : factors.batch) steps.append(Divisor(size));
  factors.a.append_to(steps);
  factors.bias.append_to(steps);
  for (const View& tensor : factors.tensors) tensor.append_to(steps);
  if (!factors.windows.axes.empty()) factors.windows.append_to(steps, factors.tap_depth);
  Part part{};
  for (const auto& [columns, b] : factors.parts) {
    part = {part.end_column, part.end_column + columns, part.end_tile,
            part.end_tile + divide_up(columns, tile_columns)};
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
    for_one_row_ = device.function(matrix_vector_source(kind, tape_));
    if (rows == 1) return;
  }
  tilings_ = tilings_for(types_, kind.sizes, device.properties());
  for (const Tiling& tiling : tilings_)
    functions_.push_back(device.function(product_source(kind, tiling, tape_)));
}

void Product::launch(const Factors& factors, Steps& steps) const {
  const ProductSizes sizes = factors.sizes();
  const bool is_one_row = factors.rows == 1 && for_one_row_;
  const Schedule plan =
      is_one_row ? Schedule{0, 1, factors.depth} : schedule(tilings_, types_, sizes, steps.properties());
  const int rows = is_one_row ? 1 : tilings_[plan.tiling].rows;
  const int columns = is_one_row ? vector_columns : tilings_[plan.tiling].columns;

  // Blocks that run together cover all of the shorter side, so the longer one is read from memory only once.
  const int64_t row_tiles = divide_up(factors.rows, rows);
  const int64_t column_tiles = sizes.column_tiles(columns);
  const int64_t tasks = sizes.matrices * row_tiles * column_tiles * plan.splits;
  const math::Address partials = plan.splits > 1
                                     ? steps.scratch(tasks * rows * columns * size_of(types_.sum), types_.sum)
                                     : math::Address{};
  steps.launch(is_one_row ? for_one_row_ : functions_[plan.tiling], steps.blocks(tasks),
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
                                .next_bytes = std::ssize(factors.next_weights)});
  append_factors(factors, columns, steps);
}

}  // namespace supple::cuda
