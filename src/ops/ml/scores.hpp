#pragma once

// How a model's raw scores, `[rows, columns]`, become its outputs.

#include "ops/ml/lists.hpp"

namespace supple::ops::ml {

/// In the order of TreeEnsemble's numbers.
enum class Transform : std::uint8_t { none, softmax, logistic, softmax_zero, probit };

/// Reads `post_transform`, as a string.
Transform read_transform(Attributes& attributes);

ir::Value transformed(ir::Value scores, Transform transform, DataType type = DataType::float32);

/// Reads a classifier's labels: `classlabels_strings`, or the integers of this name.
Tensor read_labels(Attributes& attributes, const char* integers);

/// For each row, the label of its first greatest score.
ir::Value winners(ir::Value scores, const Tensor& labels);

/// The two classes' scores, from a column with the margin of the second.
ir::Value both_margins(ir::Value margin);

}  // namespace supple::ops::ml
