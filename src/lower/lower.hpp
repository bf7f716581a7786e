#pragma once

#include "ir/module.hpp"
#include "runtime/function.hpp"

namespace supple::lower {

struct Options {
  /// Pairs of an input and the output that will replace it. Where the output is the input with more joined
  /// on, the program appends in place.
  std::vector<std::pair<int, int>> carried;
  /// Gives the function that an `ir::Resume` calls.
  std::function<std::shared_ptr<runtime::Function>(const ir::Resume&)> resume;
};

/// The module's main graph as a program, with its kernels prepared.
std::shared_ptr<const runtime::Program> lower(ir::Module& module, runtime::Device& device,
                                              const Options& options);

/// A program with no inputs, whose outputs are `values`. These depend on nothing.
std::shared_ptr<const runtime::Program> lower_constants(std::span<const ir::Value> values,
                                                        runtime::Device& device);

}  // namespace supple::lower
