// Operators that cut tensors and join them.

#include "ops/slicing.hpp"

#include <algorithm>

#include "base/memory.hpp"

namespace supple::ops {
namespace {

using namespace ir;

/// A start or an end of a Slice as a position in `[low, high]`, along an axis of `size`.
Dim slice_position(Module& module, Dim bound, Dim size, Dim low, Dim high) {
  // A small bound usually lies inside the axis, and exporters write a huge one for "all the way". One in
  // between is often a limit, such as a window of tokens, that some calls reach and others do not.
  constexpr int64_t small = 128;
  constexpr int64_t huge = 1 << 20;
  const Range range = bound.range();
  if (range.low > max_size) return high;
  if (range.high < -max_size) return min(low, high);
  if (range.low >= huge && module.assume(less_equal(high, bound))) return high;
  if (range.high <= -huge && module.assume(less_equal(bound + size, low))) return min(low, high);

  const bool looks_negative = range.low < 0 && range.high <= 0;
  const bool as_it_looks = module.assume(looks_negative ? less(bound, 0) : less_equal(0, bound));
  Dim position = bound + select(as_it_looks ? Dim(looks_negative ? 1 : 0) : less(bound, 0), size, 0);
  const bool likely_inside = range.low <= small && range.high >= -small;
  if (!likely_inside || !module.assume(less_equal(low, position))) position = max(position, low);
  return likely_inside && module.assume(less_equal(position, high)) ? position : min(position, high);
}

Value slice_between(Value x, int axis, Dim start, Dim end, int64_t step) {
  require<ModelError>(step != 0, "a step cannot be 0");
  step = std::clamp(step, -max_size, max_size);
  Module& module = x.module();
  const Dim size = x.size(axis);
  const Dim high = step > 0 ? size : size - 1;
  const Dim first = slice_position(module, start, size, 0, high);
  const Dim last = slice_position(module, end, size, step > 0 ? 0 : -1, high);
  Dim span = step > 0 ? last - first : first - last;
  if (!module.assume(less_equal(0, span))) span = max(span, 0);
  return slice(x, axis, first, ceil_divide(span, std::abs(step)), step);
}

Expansion slice_operator(Attributes& attributes) {
  const ListArgument starts_argument(attributes, "starts", 1, 10);
  const ListArgument ends_argument(attributes, "ends", 2, 10);
  const ListArgument axes_argument(attributes, "axes", 3, 10);
  return [=](const Call& call) -> Values {
    Value x = call[0];
    const Shape starts = read_list(starts_argument.get(call));
    const Shape ends = read_list(ends_argument.get(call));
    const Value list = axes_argument.find(call);
    const std::size_t count = starts.size();
    const Axes axes =
        list ? read_axes(list, x.rank()) : axis_range(0, std::min(static_cast<int>(count), x.rank()));
    const auto steps = call[4] ? call.module.integers(call[4]) : std::vector<int64_t>(count, 1);
    require<ModelError>(ends.size() == count && axes.size() == count && steps.size() == count,
                        "there are {} starts, {} ends, {} axes and {} steps", count, ends.size(), axes.size(),
                        steps.size());
    for (std::size_t i = 0; i < count; ++i) x = slice_between(x, axes[i], starts[i], ends[i], steps[i]);
    return {x};
  };
}

Expansion split_operator(Attributes& attributes) {
  const int64_t split_axis = attributes.integer("axis", 0);
  const ListArgument argument(attributes, "split", 1, 13);
  const int count = attributes.output_count();
  const auto stated_count = attributes.find<int64_t>("num_outputs");
  require<ModelError>(count > 0 && stated_count.value_or(count) == count,
                      "num_outputs is {}, but the node has {} outputs", stated_count.value_or(1), count);
  return [=](const Call& call) {
    const Value x = call[0];
    const int axis = resolve_axis(split_axis, x.rank());
    const Dim size = x.size(axis);
    Shape parts;
    if (const Value list = argument.find(call)) {
      require<ModelError>(!stated_count, "split and num_outputs cannot both be given");
      parts = read_sizes(list);
      require<ModelError>(std::ssize(parts) == count, "split has {} entries for {} outputs", parts.size(),
                          count);
    } else {
      parts.assign(count, ceil_divide(size, count));
      if (stated_count) parts.back() = size - parts[0] * (count - 1);
    }
    Dim total = 0;
    for (const Dim part : parts) total = total + part;
    call.module.require(both(equal(total, size), less_equal(0, parts.back())),
                        "axis {} of {} does not split into {}", {axis, x.shape(), parts});
    Values outputs;
    Dim start = 0;
    for (const Dim part : parts) {
      outputs.push_back(slice(x, axis, start, part));
      start = start + part;
    }
    return outputs;
  };
}

Expansion concat_operator(Attributes& attributes) {
  return [axis = attributes.get<int64_t>("axis")](const Call& call) -> Values {
    return {concat(call.inputs, resolve_axis(axis, call[0].rank()))};
  };
}

/// Adds borders whose widths are not negative.
Value surround(Value x, int axis, Dim before, Dim after, Value fill) {
  if (before == 0 && after == 0) return x;
  const auto border = [&](Dim width) { return expand(fill, with_size(x, axis, width)); };
  return concat({border(before), x, border(after)}, axis);
}

/// `count` positions from `start` on, with `fill` for those that lie outside `x`.
Value window_on(Value x, int axis, Dim start, Dim count, Value fill) {
  x.module().require(less_equal(0, count), "padding would leave axis {} of {} with the size {}",
                     {axis, x.shape(), count});
  const Dim size = x.size(axis);
  if (both(less_equal(0, start), less_equal(start + count, size)) == 1) return slice(x, axis, start, count);
  const Dim first = min(max(start, 0), size);
  const Dim before = start.range().low >= 0 ? 0 : min(max(-start, 0), count);
  const Dim kept = min(size - first, count - before);
  return surround(slice(x, axis, first, kept), axis, before, count - before - kept, fill);
}

enum class PadMode : std::uint8_t { constant, reflect, edge, wrap };

/// Pads along other axes.
using PadFurther = std::function<Value(Value)>;

/// Repeats the elements of `x` itself, by amounts that are not negative. The borders and the middle go
/// through `further` one by one, so that each element is copied once.
Value extend(Value x, int axis, Dim before, Dim after, PadMode mode, const PadFurther& further) {
  if (before == 0 && after == 0) return further(x);
  const auto between = [&](Value first, Value last) {
    return concat({further(first), further(x), further(last)}, axis);
  };
  Module& module = x.module();
  const Dim size = x.size(axis);
  const Dim most = max(before, after);
  if (mode == PadMode::reflect && module.assume(less(most, size))) {
    return between(slice(x, axis, before, before, -1), slice(x, axis, size - 2, after, -1));
  }
  if (mode == PadMode::wrap && module.assume(less_equal(most, size))) {
    return between(slice(x, axis, size - before, before), slice(x, axis, 0, after));
  }
  if (mode == PadMode::edge && module.assume(less(0, size))) {
    const auto stretch = [&](Value edge, Dim width) { return expand(edge, with_size(x, axis, width)); };
    return between(stretch(slice(x, axis, 0, 1), before), stretch(slice(x, axis, size - 1, 1), after));
  }

  module.require(either(less(0, size), equal(most, 0)), "axis {} of {} has no elements to repeat",
                 {axis, x.shape()});
  x = further(x);
  const Value offsets = iota(module, before + size + after) - number(module, before);
  if (mode == PadMode::edge) return take(x, clip(offsets, 0, number(module, size - 1)), axis);
  const Value period = number(module, max(mode == PadMode::wrap ? size : 2 * size - 2, 1));
  const Value phase = ir::apply(Formula::Mod, offsets, period);
  return take(x, mode == PadMode::wrap ? phase : ir::apply(Formula::Min, phase, period - phase), axis);
}

bool only_adds(Module& module, Dim before, Dim after) {
  return module.assume(less_equal(0, before)) && module.assume(less_equal(0, after));
}

/// Negative amounts are cut off first, and what is left is repeated.
Value pad_with_itself(Value x, int axis, Dim before, Dim after, PadMode mode,
                      const PadFurther& further = std::identity()) {
  if (only_adds(x.module(), before, after)) return extend(x, axis, before, after, mode, further);
  return extend(pad(x, axis, min(before, 0), min(after, 0)), axis, max(before, 0), max(after, 0), mode,
                further);
}

Expansion pad_operator(Attributes& attributes) {
  const auto mode = static_cast<PadMode>(attributes.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  const ListArgument argument(attributes, "pads", 1, 11);
  const float value = attributes.opset() < 11 ? attributes.real("value", 0) : 0;
  return [=](const Call& call) -> Values {
    Value x = call[0];
    const Shape pads = read_list(argument.get(call));
    const Axes axes = call[3] ? read_axes(call[3], x.rank()) : axis_range(0, x.rank());
    require<ModelError>(pads.size() == 2 * axes.size(), "pads has {} entries, but {} axes need two each",
                        pads.size(), axes.size());
    Value fill;
    if (mode == PadMode::constant) {
      require_type(call[2], x.type(), "constant_value");
      fill = call[2] ? as_scalar(call[2], "constant_value") : scalar(call.module, x.type(), value);
    }
    const std::size_t count = axes.size();
    for (std::size_t i = 0; i < count; ++i) {
      if (fill) {
        x = pad(x, axes[i], pads[i], pads[count + i], fill);
      } else if (i + 2 == count) {
        return {pad_with_itself(x, axes[i], pads[i], pads[count + i], mode, [&](Value part) {
          return pad_with_itself(part, axes.back(), pads[count - 1], pads.back(), mode);
        })};
      } else {
        x = pad_with_itself(x, axes[i], pads[i], pads[count + i], mode);
      }
    }
    return {x};
  };
}

Expansion center_crop_pad_operator(Attributes& attributes) {
  return [named = attributes.integers("axes")](const Call& call) -> Values {
    Value x = call[0];
    const Axes axes = named ? resolve_axes(*named, x.rank()) : axis_range(0, x.rank());
    const Shape target = read_sizes(call[1]);
    require<ModelError>(target.size() == axes.size(), "shape has {} entries for {} axes", target.size(),
                        axes.size());
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const Dim growth = target[i] - x.size(axes[i]);
      x = crop(x, axes[i], max(-growth, 0) / 2 - max(growth, 0) / 2, target[i]);
    }
    return {x};
  };
}

}  // namespace

Value pad(Value x, int axis, Dim before, Dim after, Value fill) {
  if (only_adds(x.module(), before, after)) return surround(x, axis, before, after, fill);
  return window_on(x, axis, -before, before + x.size(axis) + after, fill);
}

Value crop(Value x, int axis, Dim start, Dim count) {
  return window_on(x, axis, start, count, scalar(x.module(), x.type(), 0));
}

Value pad(Value x, int axis, Dim before, Dim after) {
  return pad(x, axis, before, after, scalar(x.module(), x.type(), 0));
}

void add_slicing(Registry& ops) {
  ops.add("Slice", {.optional = 4}, slice_operator);
  ops.add("Split", {.optional = 1, .outputs = Signature::many}, split_operator);
  ops.add("Concat", {.optional = Signature::many}, concat_operator);
  ops.add("Pad", {.optional = 3}, pad_operator);
  ops.add("CenterCropPad", {.since = 18, .inputs = 2}, center_crop_pad_operator);
}

}  // namespace supple::ops
