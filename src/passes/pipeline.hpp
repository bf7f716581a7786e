#pragma once

#include <functional>
#include <string_view>

#include "ir/module.hpp"

namespace supple::passes {

/// Whether the device has the optional kernel of this name. If empty, it has none.
using HasKernel = std::function<bool(std::string_view name)>;

/// What becomes of the tokens that attention masks out.
enum class Padding : std::uint8_t {
  computed,
  skipped,  ///< Wherever no output can tell.
  zeroed,   ///< Skipped everywhere, with outputs that are zero at their positions.
};

/// Folds, simplifies and fuses the module's graph, which has no dead code. May add guards.
void optimize(ir::Module& module, const HasKernel& has_kernel = {}, Padding padding = Padding::computed);

/// Cuts an output of the main graph, which has at least two axes, down to the last position along its last
/// axis but one. `optimize` then skips the work for the others.
void keep_last_position(ir::Module& module, std::size_t output);

/// Removes the nodes that nothing needs, which even an unoptimised graph must not run.
void remove_dead_code(ir::Module& module);

}  // namespace supple::passes
