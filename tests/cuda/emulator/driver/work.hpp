#pragma once

#include <functional>
#include <future>
#include <memory>
#include <queue>

#include "fault.hpp"
#include "machine/launch.hpp"
#include "ptx/module.hpp"

namespace emulator {

struct Function {
  std::shared_ptr<Module> module;
  const Kernel& kernel;
  uint32_t max_dynamic_shared_bytes;
};

struct Graph;

/// What a stream queues, and what a node of a graph does.
struct Work {
  enum Kind : uint8_t { action, kernel, host_call, graph, conditional };

  Kind kind = action;
  std::function<void()> call;  ///< A copy, say; or none, for an empty node.
  std::shared_ptr<Function> function;
  Configuration configuration{};
  std::vector<std::shared_ptr<Graph>> bodies;
  uint64_t handle = 0;
  CUgraphConditionalNodeType condition_type{};
  std::shared_ptr<std::vector<CUgraph>> body_handles;
};

/// The value of a conditional handle without a default.
constexpr uint32_t unset_condition = 0xdeadbeef;

struct Graph {
  struct Edge {
    size_t from;
    bool programmatic;
  };
  struct Node {
    Work work;
    std::vector<Edge> edges;
    CUgraphNode handle = nullptr;
  };

  std::vector<Node> nodes;
  Conditions conditions;  ///< As each launch finds them.
};

/// Work in progress, which can stop anywhere and go on later.
class Execution {
 public:
  /// `overlaps_from` is the first launch that may still be running when a kernel starts, if any may be.
  Execution(const Work& work, Conditions* conditions, std::optional<uint32_t> overlaps_from,
            std::vector<Launches> unordered = {});

  /// Takes what it does from `budget`. Returns whether the work is done.
  bool advance(int64_t& budget);
  /// What to give to a kernel that depends on this work programmatically.
  std::optional<uint32_t> overlap() const;

 private:
  bool advance_conditional(int64_t& budget);
  void start_graph(const Graph& graph);
  void start_node(size_t index);
  bool advance_graph(int64_t& budget);

  struct NodeState {
    size_t unmet = 0;
    std::vector<size_t> dependents;
    std::optional<uint32_t> overlap;
    std::vector<uint64_t> ancestors;  ///< A bit for each node.
    Launches launches;
  };

  const Work& work_;
  Conditions own_conditions_;
  Conditions* conditions_;
  std::vector<Launches> unordered_;
  std::optional<Launch> launch_;
  std::future<void> host_call_;
  const Graph* graph_ = nullptr;
  std::vector<NodeState> nodes_;
  std::priority_queue<size_t> ready_;  ///< The latest node first, which a missing edge does not survive.
  std::unique_ptr<Execution> node_;
};

}  // namespace emulator
