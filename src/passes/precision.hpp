#pragma once

// The types in which floats are stored. Arithmetic inside kernels is float32 in any case.

#include <functional>
#include <string_view>

#include "ir/module.hpp"

namespace supple::passes {

/// Makes all work on 16-bit floats float32, with no rounding in between. Run it before `optimize`.
///
/// What is seen from outside keeps its type: the main graph's inputs and outputs, a cache that grows from
/// one to the other, and what custom operators take and give.
void widen_halves(ir::Module& module);

/// Stores large float32 weights, and the float32 activations between kernels, as `narrow`, a 16-bit float.
/// Run it after `optimize`. These stay float32:
///
/// - the inputs and outputs of graphs, and of nodes with effects;
/// - weights out of range, biases, and what is made from integers and small constants alone, as positions
/// are;
/// - sums along axes, and the statistics made from them;
/// - masks and indices, which reach nothing but a softmax or an integer;
/// - the results of kernels with an origin that has `overflowed`, and whatever carries their large values.
///
/// Returns the origins of the kernels that only the last keeps wide.
ir::Origins store_narrow(ir::Module& module, DataType narrow,
                         const std::function<bool(std::string_view origin)>& overflowed);

}  // namespace supple::passes
