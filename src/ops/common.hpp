#pragma once

// What the expansions of several families share.

#include <limits>

#include "ops/axes.hpp"
#include "ops/families.hpp"

namespace supple::ops {

using math::Formula;
using math::Reducer;

inline constexpr double infinity = std::numeric_limits<double>::infinity();

// Arguments.

/// Integers that are an attribute before opset `since`, and input number `input` from then on.
class ListArgument {
 public:
  ListArgument(Attributes& attributes, const char* name, int input, int since);

  /// Null if the node does not give them.
  ir::Value find(const Call& call) const;
  ir::Value get(const Call& call) const;

 private:
  const char* name_;
  int input_;
  std::optional<std::vector<int64_t>> attribute_;
};

/// The elements of a vector of integers.
ir::Shape read_list(ir::Value list);
/// Likewise, for sizes: none may be negative.
ir::Shape read_sizes(ir::Value list);
/// Distinct axes below `rank`, in the order given.
ir::Axes resolve_axes(std::span<const int64_t> axes, int rank);
ir::Axes read_axes(ir::Value list, int rank);
/// A tensor of one element, with no axes.
ir::Value as_scalar(ir::Value x, const char* name);

// Checks. `name` is what the specification calls the input.

void require_rank(ir::Value x, int rank, const char* name);
void require_rank_at_least(ir::Value x, int rank, const char* name);
/// Passes if `x` is null.
void require_type(ir::Value x, DataType type, const char* name);
/// `x`, which must have these sizes, with them as its shape.
ir::Value with_shape(ir::Value x, const ir::Shape& shape, const char* name);
/// `indices` must have the rank of `data`, and be no longer along any axis but `indexed`.
void require_indices_inside(ir::Value indices, ir::Value data, int indexed);
/// Fails a run in which an element of the integer tensor `x` lies outside `[low, high]`.
void require_within(ir::Value x, ir::Dim low, ir::Dim high, const char* name);

// Types. A composite widens its inputs first and narrows its result last, so that it rounds once.

/// `x` in the type in which it is computed.
ir::Value widen(ir::Value x);
/// Likewise, but `x` must hold floats.
ir::Value widen_floats(ir::Value x);
/// Likewise, but integers become float64.
ir::Value widen_to_floats(ir::Value x);

/// Casts floats to `type`. Integers stop at the ends of their own range, where `cast` would wrap narrow ones.
ir::Value saturate(ir::Value x, DataType type);

/// Numbers as int64, for a table of categories. NaN, which `cast` makes 0, becomes the lowest.
ir::Value as_category(ir::Value x);

// Shapes.

/// The axes from `first` up to `end`.
ir::Axes axis_range(int first, int end);
/// The sizes of `x` from axis `first` up to `end`.
ir::Shape sizes(ir::Value x, int first, int end);
ir::Shape sizes(ir::Value x, int first);
/// The shape of `x`, but for one size.
ir::Shape with_size(ir::Value x, int axis, ir::Dim size);
ir::Shape join(std::initializer_list<ir::Shape> parts);
/// How often 1 must be doubled to reach `size`.
ir::Dim ceil_log2(ir::Dim size);
/// Merges the axes from `first` on into one.
ir::Value flatten_from(ir::Value x, int first);
ir::Value split_axis(ir::Value x, int axis, ir::Dim outer, ir::Dim inner);
/// Merges `axis` with the next.
ir::Value merge_axes(ir::Value x, int axis);
/// Turns `a b` along `axis` into `a a b b`, and so on.
ir::Value repeat_each(ir::Value x, int axis, ir::Dim times);
/// Takes away axes that have size 1.
ir::Value drop_axes(ir::Value x, const ir::Axes& axes);
/// A vector as a tensor of `rank` axes that runs along `axis`.
ir::Value along(ir::Value vector, int axis, int rank);
ir::Value reverse(ir::Value x, int axis);
/// Swaps the last two axes.
ir::Value transpose_matrices(ir::Value x);

// Values.

/// A size as a tensor with no axes.
ir::Value number(ir::Module& module, ir::Dim value, DataType type = DataType::int64);
/// 0, 1, ..., count - 1 along one of `rank` axes.
ir::Value positions(ir::Module& module, ir::Dim count, int axis, int rank);
/// The matrix of `column - row`.
ir::Value diagonals(ir::Module& module, ir::Dim rows, ir::Dim columns);
ir::Value filled(ir::Module& module, DataType type, double value, const ir::Shape& shape);
/// At each position of `shape`, the element of `data` there, but along `axis` where `indices` says.
ir::Value gather_along(ir::Value data, ir::Value indices, int axis, const ir::Shape& shape);

/// As `ir::loop`, for a body that never stops early, but with no loop for the constant 1.
ir::Values for_each_step(ir::Module& module, ir::Dim steps, const ir::Values& states,
                         const std::function<ir::Trip(ir::Value, const ir::Values&)>& body);

inline ir::Value apply(Formula formula, ir::Value x) { return ir::apply(formula, ir::Values{x}); }
inline ir::Value operator-(ir::Value x) { return apply(Formula::Neg, x); }
inline ir::Value is_less(ir::Operand a, ir::Operand b) { return ir::apply(Formula::Less, a, b); }
inline ir::Value is_at_most(ir::Operand a, ir::Operand b) { return ir::apply(Formula::LessOrEqual, a, b); }
inline ir::Value is_equal(ir::Operand a, ir::Operand b) { return ir::apply(Formula::Equal, a, b); }
inline ir::Value operator&(ir::Value a, ir::Value b) { return ir::apply(Formula::And, a, b); }
inline ir::Value operator|(ir::Value a, ir::Value b) { return ir::apply(Formula::Or, a, b); }
ir::Value clip(ir::Value x, ir::Operand low, ir::Operand high);
/// `x * factor`, with no work for a factor of 1.
ir::Value scaled(ir::Value x, double factor);

}  // namespace supple::ops
