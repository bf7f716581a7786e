#pragma once

#include <unordered_map>

#include "ir/module.hpp"

namespace supple::passes {

/// For each of the model's nodes that has any: the `math::NonFinite` kinds that it gives on purpose.
using Exemptions = std::unordered_map<math::Origin, std::uint8_t>;

/// Finds masks that reach only a softmax, which may be -inf, and NaNs that a `Where(IsNaN)` removes.
/// It needs the graph as it was imported.
Exemptions find_exemptions(ir::Module& module);

enum class Scrutiny : std::uint8_t {
  /// Each fault goes into the float status with its node, which takes a `Settle` after each kernel.
  blame,
  /// A value that `blame` would look into only raises the stream's alarm, so a run without one has left the
  /// status as it would be. The device's softmax, norm and attention must raise it for their own results.
  screen,
};

/// Has each kernel look at the floats that it computes. This comes last, so it changes no fusion.
void watch_floats(ir::Module& module, const Exemptions& exemptions, Scrutiny scrutiny);

}  // namespace supple::passes
