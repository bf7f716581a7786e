#pragma once

#include <string>

#include "ir/module.hpp"

namespace supple::ir {

/// The guards and the graph, a line for each node: `%3: float32[n, 8] = matmul(%0, %1, %2) {Relu(result)}`.
std::string to_text(Module& module);

/// The graph in Graphviz's language, with nested graphs as clusters.
std::string to_dot(Module& module);

}  // namespace supple::ir
