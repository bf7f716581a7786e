// Operators that report a shape, or show the same elements in another.

#include <algorithm>

#include "base/memory.hpp"
#include "ops/common.hpp"

namespace supple::ops {
namespace {

using namespace ir;

Expansion shape_operator(Attributes& attributes) {
  const int64_t start = attributes.integer("start", 0);
  const int64_t end = attributes.integer("end", INT64_MAX);
  return [=](const Call& call) -> Values {
    const int rank = call[0].rank();
    const auto clamped = [&](int64_t axis) {
      return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
    };
    return {literal(call.module, sizes(call[0], clamped(start), std::max(clamped(start), clamped(end))))};
  };
}

Values size_operator(const Call& call) { return {number(call.module, call[0].count())}; }

/// The size that makes up the product of `have` with those in `known`, and whether it is the only such.
/// Sizes that are in both cancel first, so that an empty batch leaves it determined.
std::pair<Dim, Dim> missing_size(Shape have, const Shape& known) {
  Dim divisor = 1;
  for (const Dim size : known) {
    const auto same = std::ranges::find(have, size);
    if (same == have.end()) {
      divisor = divisor * size;
    } else {
      have.erase(same);
    }
  }
  if (const auto exact = divide_exactly(product(have), divisor)) return {*exact, 1};
  return {product(have) / divisor, not_equal(divisor, 0)};
}

Value reshape_as_asked(Value x, const Shape& request, bool zero_copies) {
  constexpr const char* message = "cannot reshape {} to {}";
  Module& module = x.module();
  Shape shape = request;
  Shape is_missing(shape.size(), 0);
  Dim missing = 0;
  // The sizes before and after, with 1 for those that are copied or missing.
  Shape have = x.shape();
  Shape known = request;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const Dim size = request[axis];
    if (axis < x.rank() && size == x.size(axis)) continue;
    if (module.assume(less_equal(zero_copies ? 1 : 0, size))) continue;
    const Dim copies = zero_copies ? equal(size, 0) : 0;
    module.require(both(less_equal(-1, size), axis < x.rank() ? 1 : negate(copies)), message,
                   {x.shape(), request});
    is_missing[axis] = equal(size, -1);
    missing = missing + is_missing[axis];
    known[axis] = select(either(copies, is_missing[axis]), 1, size);
    if (axis >= x.rank()) continue;
    shape[axis] = select(copies, x.size(axis), size);
    have[axis] = select(copies, 1, x.size(axis));
  }
  if (missing != 0) {
    module.require(less_equal(missing, 1), "the shape {} has more than one -1", {request});
    const auto [rest, is_determined] = missing_size(have, known);
    module.require(either(negate(missing), is_determined),
                   "cannot reshape {} to {}: beside a size of 0, the -1 could be anything",
                   {x.shape(), request});
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      shape[axis] = select(is_missing[axis], rest, shape[axis]);
  }
  module.require(equal(x.count(), product(shape)), message, {x.shape(), request});
  return reshape(x, shape);
}

Expansion reshape_operator(Attributes& attributes) {
  return [zero_copies = !attributes.flag("allowzero")](const Call& call) -> Values {
    const Shape asked = read_list(call[1]);
    // Each entry's checks name all the others, so a long list must stop here.
    require<UnsupportedError>(asked.size() <= max_rank, "the shape has {} axes, and the limit is {}",
                              asked.size(), max_rank);
    return {reshape_as_asked(call[0], asked, zero_copies)};
  };
}

Expansion flatten_operator(Attributes& attributes) {
  return [axis = attributes.integer("axis", 1)](const Call& call) -> Values {
    const Value x = call[0];
    const int split = axis == x.rank() ? x.rank() : resolve_axis(axis, x.rank());
    return {reshape(x, {product(sizes(x, 0, split)), product(sizes(x, split))})};
  };
}

Expansion squeeze_operator(Attributes& attributes) {
  return [argument = ListArgument(attributes, "axes", 1, 13)](const Call& call) -> Values {
    const Value x = call[0];
    if (const Value list = argument.find(call)) return {drop_axes(x, read_axes(list, x.rank()))};
    Axes axes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (call.module.specialize(equal(x.size(axis), 1)) != 0) axes.push_back(axis);
    }
    return {drop_axes(x, axes)};
  };
}

Expansion unsqueeze_operator(Attributes& attributes) {
  return [argument = ListArgument(attributes, "axes", 1, 13)](const Call& call) -> Values {
    const Value list = argument.get(call);
    Axes axes = read_axes(list, call[0].rank() + static_cast<int>(read_list(list).size()));
    std::ranges::sort(axes);
    Shape shape = call[0].shape();
    for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
    return {reshape(call[0], shape)};
  };
}

Expansion transpose_operator(Attributes& attributes) {
  return [order = attributes.integers("perm")](const Call& call) -> Values {
    if (order) return {transpose(call[0], resolve_axes(*order, call[0].rank()))};
    const Axes axes = axis_range(0, call[0].rank());
    return {transpose(call[0], {axes.rbegin(), axes.rend()})};
  };
}

Values expand_operator(const Call& call) {
  return {expand(call[0], broadcast_shapes(call.module, call[0].shape(), read_sizes(call[1])))};
}

Values tile_operator(const Call& call) {
  const Value x = call[0];
  const Shape repeats = read_sizes(call[1]);
  call.module.require(std::ssize(repeats) == x.rank() ? 1 : 0, "the repeats {} do not fit the shape {}",
                      {repeats, x.shape()});
  Shape single;
  Shape repeated;
  Shape merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] != 1) {
      single.push_back(1);
      repeated.push_back(repeats[axis]);
    }
    single.push_back(x.size(axis));
    repeated.push_back(x.size(axis));
    merged.push_back(repeats[axis] * x.size(axis));
  }
  return {reshape(expand(reshape(x, single), repeated), merged)};
}

/// How DepthToSpace and SpaceToDepth lay square blocks of pixels out along the channels.
struct Blocks {
  Dim size;
  bool channels_first;

  explicit Blocks(Attributes& attributes)
      : size(attributes.get<int64_t>("blocksize")),
        channels_first(attributes.choice("mode", {"DCR", "CRD"}) == 1) {
    require<ModelError>(size.range().low > 0, "blocksize must be positive, not {}", size.range().low);
  }

  Dim divide(Value x, int axis, Dim divisor) const {
    x.module().require(equal(x.size(axis) % divisor, 0), "axis {} of {} does not divide into blocks of {}",
                       {axis, x.shape(), divisor});
    return x.size(axis) / divisor;
  }
};

Expansion depth_to_space_operator(Attributes& attributes) {
  return [blocks = Blocks(attributes)](const Call& call) -> Values {
    const Value x = call[0];
    require_rank(x, 4, "input");
    const Dim b = blocks.size;
    const Dim channels = blocks.divide(x, 1, b * b);
    const Shape depth = blocks.channels_first ? Shape{channels, b, b} : Shape{b, b, channels};
    const Value y = transpose(reshape(x, join({{x.size(0)}, depth, sizes(x, 2)})),
                              blocks.channels_first ? Axes{0, 1, 4, 2, 5, 3} : Axes{0, 3, 4, 1, 5, 2});
    return {reshape(y, {x.size(0), channels, x.size(2) * b, x.size(3) * b})};
  };
}

Expansion space_to_depth_operator(Attributes& attributes) {
  return [blocks = Blocks(attributes)](const Call& call) -> Values {
    const Value x = call[0];
    require_rank(x, 4, "input");
    const Dim b = blocks.size;
    const Dim height = blocks.divide(x, 2, b);
    const Dim width = blocks.divide(x, 3, b);
    const Value y = transpose(reshape(x, {x.size(0), x.size(1), height, b, width, b}),
                              blocks.channels_first ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4});
    return {reshape(y, {x.size(0), x.size(1) * b * b, height, width})};
  };
}

}  // namespace

void add_shapes(Registry& ops) {
  ops.add("Shape", {}, shape_operator);
  ops.add("Size", {}, size_operator);
  ops.add("Reshape", {.inputs = 2}, reshape_operator);
  ops.add("Flatten", {}, flatten_operator);
  ops.add("Squeeze", {.optional = 1}, squeeze_operator);
  ops.add("Unsqueeze", {.optional = 1}, unsqueeze_operator);
  ops.add("Transpose", {}, transpose_operator);
  ops.add("Expand", {.since = 8, .inputs = 2}, expand_operator);
  ops.add("Tile", {.inputs = 2}, tile_operator);
  ops.add("DepthToSpace", {}, depth_to_space_operator);
  ops.add("SpaceToDepth", {}, space_to_depth_operator);
}

}  // namespace supple::ops
