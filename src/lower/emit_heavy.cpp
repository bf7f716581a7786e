// Products, convolutions, pooling and attention.

#include <algorithm>

#include "base/error.hpp"
#include "ir/build.hpp"
#include "lower/emitter.hpp"
#include "math/quantized.hpp"

namespace supple::lower {
namespace {

using ir::Value;

Shape without_last(Shape sizes, std::size_t count = 1) {
  sizes.resize(sizes.size() - count);
  return sizes;
}

Shape with(Shape sizes, std::initializer_list<Dim> more) {
  sizes.insert(sizes.end(), more);
  return sizes;
}

void set_windows(DraftLaunch& launch, math::Array<math::Window>& field,
                 const std::vector<ir::Window>& windows, Value result) {
  for (int axis = 2; math::Window & window : launch.resize(field, windows.size())) {
    const auto& [size, stride, dilation, pad_before, pad_after] = windows[axis - 2];
    launch.set(window.input, result.input(0).size(axis));
    launch.set(window.output, result.size(axis++));
    launch.set(window.size, size);
    launch.set(window.stride, stride);
    launch.set(window.dilation, dilation);
    launch.set(window.pad_before, pad_before);
    launch.set(window.pad_after, pad_after);
  }
}

/// Whether a Relu, or a Clip as in Relu6, is likely to have left many zeros in it.
bool is_rectified(Value value) {
  while (value.as<ir::Reshape>() || value.as<ir::Transpose>() || value.as<ir::Slice>() ||
         value.as<ir::Concat>())
    value = value.input(0);
  const auto* map = value.as<ir::Map>();
  const auto* product = value.as<ir::MatMul>();
  const auto* conv = value.as<ir::Conv>();
  const ir::Tape* tape = map ? &map->tape : product ? &product->epilogue : conv ? &conv->epilogue : nullptr;
  return tape != nullptr && std::ranges::any_of(*tape, [](const math::Instruction& instruction) {
           return instruction.formula == math::Formula::Relu || instruction.formula == math::Formula::Clip;
         });
}

}  // namespace

bool Emitter::is_packable(const Layout& layout) const {
  return draft_.buffers[layout.buffer].weight && layout.offset.is_constant() && constants(layout.sizes) &&
         constants(layout.strides) && product(layout.sizes) != 0;
}

std::vector<Layout> Emitter::packable_parts(Value b) {
  const auto* concat = b.as<ir::Concat>();
  const bool is_joined = concat != nullptr && b.rank() == 2 && concat->axis == 1;
  std::vector<Layout> parts;
  for (const Value part : is_joined ? b.producer()->inputs : ir::Values{b}) {
    const std::optional<Layout>& known = layouts_[part.id()];
    if (!known || !is_packable(*known)) return {};
    const auto matrix = product(without_last(known->sizes, 2)) == 1
                            ? reshaped(*known, {part.size(-2), part.size(-1)})
                            : std::nullopt;
    if (!matrix) return {};
    parts.push_back(*matrix);
  }
  return parts;
}

void Emitter::set_constant(DraftLaunch& launch, math::ConstantView& field, const Layout& layout) {
  field.weight = draft_.buffers[layout.buffer].weight.get();
  field.type = layout.type;
  launch.set(field.offset, layout.offset);
  launch.set(field.sizes, layout.sizes);
  launch.set(field.strides, layout.strides);
  launch.packed.push_back(layout.buffer);
}

Layout Emitter::with_adjacent_rows(Value value) {
  Layout rows = layout(value);
  if (rows.sizes.back() != 1 && rows.strides.back() != 1) rows = clone(rows, row_major(rows.rank()));
  rows.strides.back() = 1;
  return rows;
}

std::vector<Layout> Emitter::epilogue_inputs(Value result, const Shape& shape) {
  std::vector<Layout> inputs;
  const ir::Node& node = *result.producer();
  for (const Value input : std::span(node.inputs).subspan(ir::first_tape_input(node.operation))) {
    inputs.push_back(expanded(layout(input), shape));
  }
  return inputs;
}

std::vector<Layout> Emitter::flat_epilogue_inputs(Value result, const Axes& order) {
  std::vector<Layout> inputs = epilogue_inputs(result, result.shape());
  const Shape flat{product(without_last(permuted(result.shape(), order))), result.size(order.back())};
  for (Layout& input : inputs) {
    const auto view = reshaped(transposed(input, order), flat);
    input = view ? *view : reshaped(transposed(clone(input, order), order), flat).value();
  }
  return inputs;
}

void Emitter::set_epilogue(DraftLaunch& launch, math::Epilogue& field, const ir::Tape& tape,
                           const std::vector<Layout>& inputs) {
  if (tape.empty()) return;
  std::vector<DataType> types{DataType::float32};
  for (std::size_t i = 0; math::Operand & operand : launch.resize(field.operands, inputs.size())) {
    launch.read(operand, inputs[i], inputs[i].strides);
    types.push_back(inputs[i++].type);
  }
  set_tape(launch, field.tape, tape, types);
}

Layout Emitter::lower(const ir::MatMul& op, Value result) {
  const Dim depth = result.input(0).size(-1);
  const Dim columns = result.size(-1);
  const Shape outer = without_last(result.shape());
  const Layout a = expanded(with_adjacent_rows(result.input(0)), with(outer, {depth}));
  const bool in_floats = math::compute_type(result.type()) == DataType::float32;
  const std::vector<Layout> weights = in_floats ? packable_parts(result.input(1)) : std::vector<Layout>();
  std::optional<Layout> b;
  if (weights.empty()) b = expanded(layout(result.input(1)), with(without_last(outer), {depth, columns}));
  const auto bias = result.input(2) ? std::optional(dense(result.input(2))) : std::nullopt;
  std::vector<Layout> extras = epilogue_inputs(result, result.shape());

  // Rows are the innermost of the outer axes, and take in each batch axis along which b does not move.
  Walk walk{outer,
            {without_last(a.strides), b ? with(without_last(b->strides, 2), {0}) : Shape(outer.size())}};
  for (const Layout& extra : extras) walk.strides.push_back(without_last(extra.strides));
  walk = coalesced(walk);
  if (walk.strides[1].back() != 0) {
    walk.sizes.emplace_back(1);
    for (Shape& strides : walk.strides) strides.emplace_back(0);
  }
  for (std::size_t i = 0; i < extras.size(); ++i) {
    extras[i].sizes = with(walk.sizes, {columns});
    extras[i].strides = with(walk.strides[i + 2], {extras[i].strides.back()});
  }

  Layout output = allocate(result.type(), result.shape(), row_major(result.rank()));
  auto [launch, kernel] = start<math::MatMul>(output, 2 * depth);
  kernel.type = math::compute_type(result.type());
  launch.set(kernel.batch, without_last(walk.sizes));
  launch.set(kernel.rows, walk.sizes.back());
  launch.set(kernel.columns, columns);
  launch.set(kernel.depth, depth);
  launch.read(kernel.a, a, with(walk.strides[0], {1}));
  kernel.expects_zeros = is_rectified(result.input(0));
  if (b)
    launch.read(kernel.b, *b, with(without_last(walk.strides[1]), {b->strides.end()[-2], b->strides.back()}));
  for (std::size_t i = 0; math::ConstantView & part : launch.resize(kernel.weights, weights.size())) {
    set_constant(launch, part, weights[i++]);
  }
  if (!weights.empty()) {
    if (last_product_ != nullptr) last_product_->next_weight = draft_.buffers[weights[0].buffer].weight.get();
    last_product_ = &kernel;
  }
  if (bias) launch.read(kernel.bias, *bias);
  set_epilogue(launch, kernel.epilogue, op.epilogue, extras);
  launch.write(kernel.output, output);
  return output;
}

Layout Emitter::lower_with_patches(const ir::Conv& op, Value result) {
  const Layout input = layout(result.input(0));
  const Layout filter = dense(result.input(1));
  Shape room = input.sizes;
  for (int axis = 2; const ir::Window& window : op.windows) {
    room[axis] = room[axis] + window.pad_before + window.pad_after;
    ++axis;
  }
  const Layout padded = allocate(input.type, room, row_major(input.rank()));
  auto [clearing, zeros] = start<math::Map>(padded);
  set_tape(clearing, zeros.tape, {{math::Formula::Constant, input.type}}, {});
  clearing.set(zeros.sizes, Shape{product(room)});
  clearing.write(zeros.output, padded);

  // The windows have the axes `[batch, channels, taps..., outputs...]`.
  Layout inside = padded;
  Layout windows = padded;
  for (int axis = 2; const ir::Window& window : op.windows) {
    inside = sliced(inside, axis, window.pad_before, input.sizes[axis]);
    windows.sizes[axis] = window.size;
    windows.strides[axis] = padded.strides[axis] * window.dilation;
    windows.sizes.push_back(result.size(axis));
    windows.strides.push_back(padded.strides[axis++] * window.stride);
  }
  copy(input, inside);
  const Layout patches = clone(windows, row_major(windows.rank()));

  const Dim rows = result.size(1) / op.groups;
  const Dim columns = product(std::span(result.shape()).subspan(2));
  const Dim depth = product(std::span(filter.sizes).subspan(1));
  Layout output = allocate(result.type(), result.shape(), row_major(result.rank()));
  auto [launch, kernel] = start<math::MatMul>(output, 2 * depth);
  kernel.type = result.type();
  launch.set(kernel.batch, Shape{result.size(0), op.groups});
  launch.set(kernel.rows, rows);
  launch.set(kernel.columns, columns);
  launch.set(kernel.depth, depth);
  launch.read(kernel.a, filter, {0, rows * depth, depth, 1});
  launch.read(kernel.b, patches, {op.groups * depth * columns, depth * columns, columns, 1});
  launch.write(kernel.output, output);
  return output;
}

Layout Emitter::lower(const ir::QuantizedProduct& op, Value result) {
  const bool slides = !op.windows.empty();
  const Axes order = slides ? channels_last(result.rank()) : row_major(result.rank());
  const Layout input = dense(layout(result.input(0)), order);
  const auto bias = result.input(2) ? std::optional(dense(result.input(2))) : std::nullopt;
  const std::vector<Layout> extras = flat_epilogue_inputs(result, order);
  const auto parts_of = [&](int index) {
    const Value constant = result.input(index);
    std::vector<Layout> parts;
    if (!constant) return parts;
    if (constant.rank() == 2) {
      for (const Layout& part : packable_parts(constant)) parts.push_back(transposed(part, {1, 0}));
    } else if (const Layout filter = layout(constant); is_packable(filter)) {
      parts.push_back(filter);
    }
    require<UnsupportedError>(!parts.empty(), "quantized weights could not be worked out at load");
    return parts;
  };
  const std::vector<Layout> steps = parts_of(op.steps_input);
  const std::vector<Layout> scales = parts_of(op.scales_input);
  const std::vector<Layout> zero_points = parts_of(op.zero_points_input);

  Layout output = allocate(result.type(), result.shape(), order);
  const Dim effort = 2 * (slides ? product(std::span(steps[0].sizes).subspan(1)) : input.sizes.back());
  const auto set_shared = [&](DraftLaunch& launch, math::QuantizedProduct& kernel) {
    launch.set(kernel.rows, product(without_last(permuted(result.shape(), order))));
    launch.set(kernel.columns, result.size(order.back()));
    launch.set(kernel.channels, input.sizes[order.back()]);
    launch.read(kernel.input, input);
    for (std::size_t i = 0; auto& part : launch.resize(kernel.weights, steps.size())) {
      set_constant(launch, part.steps, steps[i]);
      if (!scales.empty()) set_constant(launch, part.scales, scales.at(i));
      set_constant(launch, part.zero_points, zero_points.at(i++));
    }
    if (bias) launch.read(kernel.bias, *bias);
    set_epilogue(launch, kernel.epilogue, op.epilogue, extras);
    launch.write(kernel.output, output);
  };
  if (op.block != 0) {
    auto [launch, kernel] = start<math::BlockProduct>(output, effort);
    kernel.bits = op.bits;
    kernel.block = op.block;
    set_shared(launch, kernel);
  } else {
    auto [launch, kernel] = start<math::IntegerProduct>(output, effort);
    kernel.zero_point = op.zero_point;
    kernel.takes_scale = op.takes_scale;
    kernel.groups = op.groups;
    set_windows(launch, kernel.windows, op.windows, result);
    set_shared(launch, kernel);
  }
  return output;
}

Layout Emitter::lower(const ir::Conv& op, Value result) {
  if (result.type() == DataType::int32) return lower_with_patches(op, result);
  const Axes order = channels_last(result.rank());
  const Layout input = dense(layout(result.input(0)), order);
  const Layout filter = layout(result.input(1));
  const auto bias = result.input(2) ? std::optional(dense(result.input(2))) : std::nullopt;
  const std::vector<Layout> extras = flat_epilogue_inputs(result, order);

  Layout output = allocate(result.type(), result.shape(), order);
  auto [launch, kernel] = start<math::Conv>(output, 2 * product(std::span(filter.sizes).subspan(1)));
  launch.set(kernel.batch, result.size(0));
  kernel.groups = op.groups;
  launch.set(kernel.input_channels, filter.sizes[1] * op.groups);
  launch.set(kernel.output_channels, filter.sizes[0]);
  set_windows(launch, kernel.windows, op.windows, result);
  launch.read(kernel.input, input);
  kernel.expects_zeros = is_rectified(result.input(0));
  if (is_packable(filter)) {
    set_constant(launch, kernel.weights, filter);
  } else {
    launch.read(kernel.filter, filter, filter.strides);
  }
  if (bias) launch.read(kernel.bias, *bias);
  set_epilogue(launch, kernel.epilogue, op.epilogue, extras);
  launch.write(kernel.output, output);
  return output;
}

Layout Emitter::lower(const ir::Pool& op, Value result) {
  const Axes order = channels_last(result.rank());
  const Layout input = dense(layout(result.input(0)), order);
  Layout output = allocate(result.type(), result.shape(), order);
  Dim taps = 1;
  for (const ir::Window& window : op.windows) taps = taps * window.size;
  auto [launch, kernel] = start<math::Pool>(output, taps);
  kernel.pooling = op.pooling;
  launch.set(kernel.batch, result.size(0));
  launch.set(kernel.channels, result.size(1));
  set_windows(launch, kernel.windows, op.windows, result);
  launch.read(kernel.input, input);
  launch.write(kernel.output, output);
  return output;
}

Layout Emitter::lower(const ir::Attention& op, Value result) {
  const Layout query = with_adjacent_rows(result.input(0));
  const Layout key = with_adjacent_rows(result.input(1));
  const Layout value = with_adjacent_rows(result.input(2));
  const Shape scores = ir::scores_shape(*result.producer());
  const std::vector<Layout> extras = epilogue_inputs(result, scores);
  const auto starts = op.longest ? std::optional(dense(result.input(3))) : std::nullopt;

  // With a position's heads side by side, joining them afterwards is a view.
  Layout output = allocate(result.type(), result.shape(), {0, 2, 1, 3});
  const Dim effort = 2 * scores[3] * (key.sizes[3] + value.sizes[3]) / max(value.sizes[3], 1);
  auto [launch, kernel] = start<math::RaggedAttention>(output, effort);
  kernel.scale = op.scale;
  kernel.zero_nan = op.zero_nan;
  if (starts) launch.read(kernel.starts, *starts);
  if (!starts) launch.name = math::Attention::name;
  launch.set(kernel.batch, scores[0]);
  launch.set(kernel.heads, query.sizes[1]);
  launch.set(kernel.key_heads, key.sizes[1]);
  launch.set(kernel.queries, scores[2]);
  launch.set(kernel.keys, scores[3]);
  launch.set(kernel.depth, query.sizes[3]);
  launch.set(kernel.value_depth, value.sizes[3]);
  launch.read(kernel.query, query, query.strides);
  launch.read(kernel.key, key, key.strides);
  launch.read(kernel.value, value, value.strides);
  set_epilogue(launch, kernel.scores, op.scores, extras);
  launch.write(kernel.output, output, output.strides);
  return output;
}

}  // namespace supple::lower
