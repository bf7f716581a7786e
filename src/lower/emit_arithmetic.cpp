// Elementwise work, and work along lines.

#include <algorithm>

#include "lower/emitter.hpp"

namespace supple::lower {
namespace {

using ir::Value;

int moving_axes(const Layout& layout) {
  return static_cast<int>(std::ranges::count_if(layout.strides, [](Dim stride) { return stride != 0; }));
}

void set_lines(DraftLaunch& launch, math::Lines& field, const Shape& sizes) {
  launch.set(field.outer, sizes[0]);
  launch.set(field.extent, sizes[1]);
  launch.set(field.inner, sizes[2]);
}

Dim row_count(Value x) { return product(std::span(x.shape()).first(x.rank() - 1)); }

}  // namespace

void Emitter::set_tape(DraftLaunch& launch, math::Tape& field, const ir::Tape& tape,
                       const std::vector<DataType>& inputs) {
  std::ranges::copy(inputs, launch.resize(field.inputs, inputs.size()).begin());
  std::ranges::copy(tape, launch.resize(field.instructions, tape.size()).begin());
}

Layout Emitter::lower(const ir::Map& op, Value result) {
  std::vector<Layout> inputs;
  std::vector<DataType> types;
  for (const Value input : result.producer()->inputs) {
    inputs.push_back(expanded(layout(input), result.shape()));
    types.push_back(input.type());
  }
  // The output lies as the fullest input does, so that channels-last data stays so.
  const Axes order = inputs.empty() ? row_major(result.rank())
                                    : memory_order(*std::ranges::max_element(inputs, {}, moving_axes));
  Walk walk{permuted(result.shape(), order)};
  for (const Layout& input : inputs) walk.strides.push_back(permuted(input.strides, order));
  walk = coalesced(walk);

  Layout output = allocate(result.type(), result.shape(), order);
  auto [launch, kernel] = start<math::Map>(output, std::ssize(op.tape));
  set_tape(launch, kernel.tape, op.tape, types);
  launch.set(kernel.sizes, walk.sizes);
  for (std::size_t i = 0; math::Operand & operand : launch.resize(kernel.inputs, inputs.size())) {
    launch.read(operand, inputs[i], walk.strides[i]);
    ++i;
  }
  launch.write(kernel.output, output);
  return output;
}

std::tuple<Layout, Axes, Shape> Emitter::as_lines(Value x, const Axes& axes) {
  const auto is_chosen = [&](int axis) { return std::ranges::contains(axes, axis); };
  const auto is_long = [&](int axis) { return x.size(axis) != 1; };
  const Layout source = layout(x);
  Axes order = memory_order(source);
  // Other axes that lie among the chosen ones move outwards; those after the last chosen one stay inside.
  const auto inner = std::find_if(order.rbegin(), order.rend(), [&](int axis) {
                       return is_chosen(axis) && is_long(axis);
                     }).base();
  const auto middle = std::stable_partition(order.begin(), inner, std::not_fn(is_chosen));
  const auto count = [&](auto from, auto to) { return product(permuted(x.shape(), Axes(from, to))); };
  const Shape sizes{count(order.begin(), middle), count(middle, inner), count(inner, order.end())};
  return {dense(source, order), order, sizes};
}

Layout Emitter::lower(const ir::Reduce& op, Value result) {
  const auto [input, order, sizes] = as_lines(result.input(0), op.axes);
  Layout output = allocate(result.type(), result.shape(), order);
  auto [launch, kernel] = start<math::Reduce>(output, sizes[1]);
  kernel.reducer = op.reducer;
  kernel.type = math::compute_type(input.type);
  set_lines(launch, kernel.lines, sizes);
  launch.read(kernel.input, input);
  launch.write(kernel.output, output);
  return output;
}

Layout Emitter::lower(const ir::Blend& op, Value result) {
  const Layout source = layout(result.input(0));
  const Layout indices = dense(result.input(1));
  const Layout weights = dense(result.input(2));
  Axes order = memory_order(source);
  if (indices.sizes[0] != 1) std::ranges::stable_partition(order, [](int axis) { return axis == 0; });
  const Layout input = dense(source, order);
  const auto middle = std::ranges::find(order, op.axis);
  const auto count = [&](auto from, auto to) { return product(permuted(input.sizes, Axes(from, to))); };
  Layout output = allocate(result.type(), result.shape(), order);
  auto [launch, kernel] = start<math::Blend>(output, 2 * indices.sizes[1]);
  set_lines(launch, kernel.lines,
            {count(order.begin(), middle), input.sizes[op.axis], count(middle + 1, order.end())});
  launch.set(kernel.groups, indices.sizes[0]);
  launch.set(kernel.taps, indices.sizes[1]);
  launch.set(kernel.count, indices.sizes[2]);
  launch.read(kernel.input, input);
  launch.read(kernel.indices, indices);
  launch.read(kernel.weights, weights);
  launch.write(kernel.output, output);
  return output;
}

Layout Emitter::lower(const ir::Accumulate& op, Value result) {
  const auto [input, order, sizes] = as_lines(result.input(0), {op.axis});
  Layout output = allocate(result.type(), result.shape(), order);
  auto [launch, kernel] = start<math::Accumulate>(output, 1);
  kernel = {.reducer = op.reducer,
            .type = math::compute_type(input.type),
            .exclusive = op.exclusive,
            .reverse = op.reverse};
  set_lines(launch, kernel.lines, sizes);
  launch.read(kernel.input, input);
  launch.write(kernel.output, output);
  return output;
}

Layout Emitter::lower(const ir::Softmax& op, Value result) {
  const Layout input = dense(result.input(0));
  Layout output = allocate(result.type(), result.shape(), row_major(result.rank()));
  auto [launch, kernel] = start<math::Softmax>(output, 5);
  kernel.logarithm = op.logarithm;
  launch.set(kernel.rows, row_count(result));
  launch.set(kernel.columns, result.size(-1));
  launch.read(kernel.input, input);
  launch.write(kernel.output, output);
  return output;
}

Layout Emitter::lower(const ir::Normalize& op, Value result) {
  const Layout input = dense(result.input(0));
  const auto scale = result.input(1) ? std::optional(dense(result.input(1))) : std::nullopt;
  const auto bias = result.input(2) ? std::optional(dense(result.input(2))) : std::nullopt;
  Layout output = allocate(result.type(), result.shape(), row_major(result.rank()));
  auto [launch, kernel] = start<math::Normalize>(output, 7);
  kernel = {.center = op.center, .epsilon = op.epsilon};
  launch.set(kernel.rows, row_count(result));
  launch.set(kernel.columns, result.size(-1));
  launch.read(kernel.input, input);
  if (scale) launch.read(kernel.scale, *scale);
  if (bias) launch.read(kernel.bias, *bias);
  launch.write(kernel.output, output);
  return output;
}

}  // namespace supple::lower
