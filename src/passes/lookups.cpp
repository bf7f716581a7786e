#include <algorithm>
#include <numeric>

#include "passes/passes.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;
using math::Formula;

/// A table of more elements is too dear to rework at load, and to hold beside its source.
constexpr int64_t max_table_count = 1 << 16;

/// The axis of `shape` along which `index` counts 0, 1, 2 and so on, if it is the same along all others.
std::optional<int> counted_axis(Value index, const Shape& shape) {
  if (only_broadcasts(index)) index = index.input(0);
  const auto varies = [](Dim size) { return size != 1; };
  if (std::ranges::count_if(index.shape(), varies) != 1) return std::nullopt;
  Value source = index.as<Reshape>() != nullptr ? index.input(0) : index;
  if (const auto* op = source.as<Slice>(); op != nullptr && op->start == 0 && op->step == 1) {
    if (std::ranges::count_if(source.input(0).shape(), varies) == 1) source = source.input(0);
  }
  if (source.as<Iota>() == nullptr && start_of_range(source) != 0) return std::nullopt;
  return std::ssize(shape) - (index.shape().end() - std::ranges::find_if(index.shape(), varies));
}

/// What a Gather with no indices gives. No two `sources` are the same.
Value as_view(Value data, const Axes& sources, const Shape& shape) {
  Shape spread(shape.size(), 1);
  for (int axis = 0; axis < data.rank(); ++axis) {
    spread[sources[axis]] = shape[sources[axis]];
    data = slice(data, axis, 0, shape[sources[axis]]);
  }
  Axes order(sources.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int axis) { return sources[axis]; });
  return expanded(reshaped(transpose(data, std::move(order)), std::move(spread)), shape);
}

bool is_small_table(Value value) {
  return value.depends() == Depends::nothing && value.rank() == 2 &&
         std::ranges::all_of(value.shape(), [](Dim size) { return size.range().high <= max_table_count; }) &&
         *value.count().constant() <= max_table_count;
}

/// `x` has size 1 along its last axis. Where it is outside the range, no element is hot and the row is zero.
Value look_up(Value x, int64_t start, Value matrix, const Shape& shape) {
  const auto first = static_cast<double>(start);
  const auto count = static_cast<double>(*matrix.size(0).constant());
  const Value inside = apply(Formula::And, apply(Formula::LessOrEqual, first, x),
                             apply(Formula::LessOrEqual, x, first + count - 1));
  const Value zeros = expanded(scalar(x.module(), matrix.type(), 0), {1, matrix.size(1)});
  return gather(concat({matrix, zeros}, 0), {Gather::indexed, static_cast<int>(shape.size()) - 1},
                {where(inside, start == 0 ? x : x - first, count)}, shape);
}

/// Whether `value` picks whole rows of a small constant table.
bool is_lookup(Value value) {
  const auto* op = value.as<Gather>();
  return op != nullptr && op->sources == Axes{Gather::indexed, value.rank() - 1} &&
         is_small_table(value.input(0)) && value.input(0).size(1) == value.size(-1);
}

}  // namespace

Value simplify_gather(Value value, const Uses&) {
  const auto* op = value.as<Gather>();
  if (op == nullptr) return {};
  const Value data = value.input(0);
  Axes sources = op->sources;
  Values inputs{data};
  for (int axis = 0, next = 1; axis < data.rank(); ++axis) {
    if (sources[axis] != Gather::indexed) continue;
    const Value index = value.input(next++);
    const auto counted = counted_axis(index, value.shape());
    if (counted && !std::ranges::contains(sources, *counted) &&
        value.module().assume(less_equal(value.size(*counted), data.size(axis)))) {
      sources[axis] = *counted;
    } else {
      inputs.push_back(index);
    }
  }
  if (sources == op->sources) return {};
  const auto is_single = [&](int axis) { return std::ranges::count(sources, axis) == 1; };
  if (inputs.size() == 1 && std::ranges::all_of(sources, is_single))
    return as_view(data, sources, value.shape());
  return value.module().emit(Gather{std::move(sources)}, std::move(inputs), value.type(), value.shape());
}

Value look_up_one_hot(Value value, const Uses&) {
  if (value.as<MatMul>() == nullptr || formula_of(value.input(0)) != Formula::Cast) return {};
  const Value hot = value.input(0).input(0);
  const Value matrix = value.input(1);
  if (formula_of(hot) != Formula::Equal || !is_small_table(matrix)) return {};
  for (const int side : {0, 1}) {
    const Value x = hot.input(side);
    const Value range = hot.input(1 - side);
    if (x.rank() == 0 || x.size(-1) != 1 || !runs_along(range, hot.shape(), hot.rank() - 1)) continue;
    // Zero times an infinity in another row would be NaN.
    if (const auto start = start_of_range(range); start && is_finite_constant(matrix)) {
      return look_up(x, *start, matrix, value.shape());
    }
  }
  return {};
}

Value fold_into_table(Value value, const Uses& uses) {
  const Node& node = *value.producer();
  if (node.as<Map>() == nullptr || may_fail(node)) return {};
  const auto found = std::ranges::find_if(node.inputs, is_lookup);
  if (found == node.inputs.end()) return {};
  const Value rows = *found;
  if (rows.shape() != value.shape() || uses.count(rows) != std::ranges::count(node.inputs, rows)) return {};

  const Value table = rows.input(0);
  Values inputs;
  for (const Value input : node.inputs) {
    const bool is_single = same_but_for_units(input.shape(), {});
    const bool is_fixed_row = input.depends() == Depends::nothing &&
                              (is_single || runs_along(input, value.shape(), value.rank() - 1));
    if (input != rows && !is_fixed_row) return {};
    inputs.push_back(input == rows ? table : reshaped(input, {is_single ? 1 : table.size(1)}));
  }
  Module& module = value.module();
  const Value reworked = module.emit(node.operation, std::move(inputs), value.type(), table.shape());
  return module.emit(rows.producer()->operation, {reworked, rows.input(1)}, value.type(), value.shape());
}

}  // namespace supple::passes
