#pragma once

#include "cuda/script.hpp"

namespace supple::cuda {

class Stream;

/// Launches that the driver replays as one.
struct Graph {
  ExecutableHandle executable;
  int lanes = 1;
  Winners rivals;  ///< Kept alive for it.
};

/// Both build node by node, so nothing runs. `arguments` is where the script's will be on the GPU.
Graph build_graph(const runtime::Leg& leg, const std::byte* arguments, const Run& run, Stream& stream);
Graph build_graph(const CourseScript& script, const std::byte* arguments, const Run& run, Stream& stream);

}  // namespace supple::cuda
