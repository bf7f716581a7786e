#pragma once

// Work that a function does on the host, in the middle of an expansion.
//
// The function reads strings with `call.input(0).values<String>()` and containers with `handles_of`. It makes
// either with `ObjectStore::current().add(...)`, or hands on a handle of an input or of a constant. A
// constant of strings must come from a tensor that lives as long as the model: one that the expansion has
// captured.

#include "base/objects.hpp"
#include "ir/build.hpp"

namespace supple::ops {

using HostResult = ir::Custom::Result;

inline HostResult exact(DataType type, ir::Shape shape) { return {type, Sizing::exact, std::move(shape)}; }
/// The function gives these three their shapes, with `Call::set_output`.
inline HostResult at_most(DataType type, ir::Shape shape) {
  return {type, Sizing::bounded, std::move(shape)};
}
inline HostResult unbounded(DataType type, int rank) { return {type, Sizing::unbounded, ir::Shape(rank)}; }
inline HostResult of_any_rank() { return {std::nullopt, Sizing::opaque}; }

/// Adds a call of `run`, which has no effect but its outputs. Its inputs are dense, and may be null.
ir::Values run_on_host(ir::Module& module, std::string name, ir::Values inputs,
                       std::vector<HostResult> results, std::function<void(supple::Call)> run);

/// Adds the node with its outputs, and new symbols for the sizes that are not exact.
ir::Values emit_custom(ir::Module& module, const ir::Custom& custom, ir::Values inputs);

}  // namespace supple::ops
