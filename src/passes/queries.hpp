#pragma once

// Small questions about values, and views that need no check, which several passes share.

#include <optional>

#include "ir/axis_groups.hpp"
#include "ir/build.hpp"

namespace supple::passes {

/// The formula of a Map of one instruction whose operands are the node's inputs, as all are before fusion.
std::optional<math::Formula> formula_of(ir::Value value);

/// Whether running the node can stop the run because of the elements that it meets.
bool may_fail(const ir::Node& node);

/// Whether its elements are those of its inputs, whatever their type: a view, a Concat or a Gather.
bool moves_elements(const ir::Node& node);

/// What `value` is a view of, or itself.
ir::Value above_views(ir::Value value);

/// The constant that `value` is a view of, or null.
ir::Value viewed_constant(ir::Value value);

/// The 16-bit floats of which `value` is a Cast to float32, or a view of that; otherwise null.
ir::Value widened_half(ir::Value value);

/// A Map's tape, an epilogue, or an Attention's scores; null for the other operations.
const ir::Tape* tape_of(const ir::Operation& operation);
ir::Tape* tape_of(ir::Operation& operation);

/// For a product or a convolution: the axis of its result along which a bias runs.
int channel_axis(ir::Value product);

/// Whether its sums are those of a `math::IntegerProduct`.
bool is_integer_product(ir::Value value);

/// Whether this input is a bias or a norm's scale, which kernels take only as float32.
bool is_factor(const ir::Node& node, std::size_t input);

/// The size of `x` along an axis of something with `rank` axes that it broadcasts to.
ir::Dim aligned_size(ir::Value x, int rank, int axis);

/// Whether `x`, which broadcasts to `shape`, has its size along `axis` and size 1 along all others.
bool runs_along(ir::Value x, const ir::Shape& shape, int axis);

/// For each input of a node: the axis that runs along with one of the result's, or nothing if all of that
/// input is needed at each position there.
using InputAxes = std::vector<std::optional<int>>;

/// Nothing if the node's work at one position along `axis` needs its inputs at others.
std::optional<InputAxes> axes_along(const ir::Node& node, int axis);

/// How many elements the axes before this one have.
inline ir::Dim count_before(const ir::Shape& shape, int axis) {
  return product(std::span(shape).first(axis));
}

/// Whether the two differ only in axes of size 1.
bool same_but_for_units(const ir::Shape& a, const ir::Shape& b);

/// Whether `value` is an Expand of something that broadcasts to it, in the sense of ir/operations.hpp.
bool only_broadcasts(ir::Value value);

/// The first element of an integer constant whose elements count up by one.
std::optional<std::int64_t> start_of_range(ir::Value value);

/// Whether `value` is a float32 constant with no infinity and no NaN.
bool is_finite_constant(ir::Value value);

/// The caller knows that the counts are equal.
ir::Value reshaped(ir::Value x, ir::Shape shape);
/// The caller knows that each size fits.
ir::Value expanded(ir::Value x, ir::Shape shape);

/// For an `x` that broadcasts to `from`: the view that broadcasts to `to` and meets the same elements, or
/// null if there is none.
ir::Value reframed(ir::Value x, const ir::Shape& from, const ir::Shape& to);

}  // namespace supple::passes
