// Launches that find positions, and random draws.

#include "lower/emitter.hpp"
#include "math/random.hpp"
#include "math/selection.hpp"

namespace supple::lower {

using ir::Value;

Layout Emitter::lower(const ir::Locate& /*op*/, Value result) {
  const Layout input = dense(result.input(0));
  Layout output = allocate(result.type(), result.shape(), row_major(2));
  auto [launch, kernel] = start<math::Locate>(output);
  launch.set(kernel.sizes, input.sizes);
  launch.set(kernel.count, result.size(1));
  launch.read(kernel.input, input);
  launch.write(kernel.output, output);
  return output;
}

Layout Emitter::lower(const ir::Top& op, Value result) {
  const Layout input = dense(result.input(0));
  Layout output = allocate(result.type(), result.shape(), row_major(result.rank()));
  auto [launch, kernel] = start<math::Top>(output);
  kernel = {.type = input.type, .largest = op.largest, .sorted = op.sorted};
  launch.set(kernel.rows, product(std::span(input.sizes).first(input.rank() - 1)));
  launch.set(kernel.columns, input.sizes.back());
  launch.set(kernel.count, result.size(-1));
  launch.read(kernel.input, input);
  launch.write(kernel.output, output);
  return output;
}

Layout Emitter::lower(const ir::Search& /*op*/, Value result) {
  const Layout totals = dense(result.input(0));
  const Layout fractions = dense(result.input(1));
  Layout output = allocate(result.type(), result.shape(), row_major(2));
  auto [launch, kernel] = start<math::Search>(output);
  launch.set(kernel.rows, result.size(0));
  launch.set(kernel.columns, totals.sizes[1]);
  launch.set(kernel.count, result.size(1));
  launch.read(kernel.totals, totals);
  launch.read(kernel.fractions, fractions);
  launch.write(kernel.output, output);
  return output;
}

Layout Emitter::lower(const ir::Random& op, Value result) {
  Layout output = allocate(result.type(), result.shape(), row_major(result.rank()));
  auto [launch, kernel] = start<math::Random>(output);
  kernel = {.type = result.type(), .has_seed = op.seed.has_value(), .seed = op.seed.value_or(0)};
  launch.set(kernel.count, result.count());
  launch.write(kernel.output, output);
  return output;
}

}  // namespace supple::lower
