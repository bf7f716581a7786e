#include "cuda/graph.hpp"

#include <algorithm>

#include "cuda/lanes.hpp"
#include "cuda/launch.hpp"
#include "cuda/stream.hpp"

namespace supple::cuda {
namespace {

struct Node {
  CUgraphNode handle = nullptr;
  bool is_ours = false;  ///< Whether it is a kernel that calls `enter`.
};
using Nodes = std::vector<Node>;

/// Adds to one graph, or to the body of one conditional node.
class Builder {
 public:
  /// Only plain plans overlap their launches and use libraries: a conditional's body may hold neither.
  Builder(CUgraph graph, const std::byte* arguments, const Run& run, Stream& stream, bool is_plain)
      : graph_(graph), arguments_(arguments), run_(run), stream_(stream), is_plain_(is_plain) {}

  /// Returns how many lanes it takes.
  int add_plan(const runtime::Leg& leg, int offset) {
    const PlanScript& script = PlanScript::of(leg);
    const runtime::Plan& plan = *leg.plan;
    const auto rival = [&](std::size_t i) { return is_plain_ ? script.rival(i) : nullptr; };
    std::vector<Claimant> claimants;
    for (std::size_t i = 0; i < plan.kernels.size(); ++i) {
      const Work* work = work_of(plan.kernels[i]);
      claimants.push_back({plan.launches[i]->uses,
                           work == nullptr || work->uses_scratch || rival(i) != nullptr,
                           plan.launches[i]->touches_status, work == nullptr || work->is_ordered});
    }
    const Lanes lanes = assign_lanes(claimants);

    const Nodes before = ends_;
    std::vector<Nodes> ends;  // Of each kernel, which passes on its predecessors if it has no steps.
    const auto gather = [&](const std::vector<int>& kernels) {
      ends_ = kernels.empty() ? before : Nodes();
      for (const int kernel : kernels) {
        for (const Node node : ends[kernel]) {
          if (std::ranges::find(ends_, node.handle, &Node::handle) == ends_.end()) ends_.push_back(node);
        }
      }
    };
    for (std::size_t i = 0; i < plan.kernels.size(); ++i) {
      gather(lanes.predecessors[i]);
      if (rival(i) != nullptr) {
        add_captured([&, scratch = stream_.rival_scratch()] {
          rival(i)->launch(stream_.handle(), reinterpret_cast<std::byte*>(run_.workspace), scratch);
        });
      } else if (const Work* work = work_of(plan.kernels[i])) {
        for (const Step& step : work->steps)
          add_step(step, offset + script.offsets[i], token_of(*plan.launches[i]));
      } else {
        add_captured([&] { stream_.call_application(plan.kernels[i], *plan.launches[i]); });
      }
      ends.push_back(ends_);
    }
    gather(lanes.ends);
    return lanes.count;
  }

  /// `loop` is the condition that the last part sets, if these are a loop's body.
  void add_parts(const CourseScript::Parts& parts, CUgraphConditionalHandle loop = 0) {
    for (const auto& [leg, step, ways] : parts) {
      if (leg.plan != nullptr) {
        add_plan(leg, step.offset);
      } else if (ways.empty()) {
        add_step(step, 0, loop);
      } else {
        const CUgraphConditionalHandle condition = make_condition(0);
        add_step(step, 0, condition);
        const CUgraph* bodies = add_conditional(CU_GRAPH_COND_TYPE_SWITCH, condition, ways.size());
        for (const CourseScript::Parts& way : ways) inside(*bodies++).add_parts(way);
      }
    }
    if (ends_.empty()) {
      CUgraphNodeParams nothing{.type = CU_GRAPH_NODE_TYPE_EMPTY};
      add_node(nothing, false);
    }
  }

  void add_loop(const CourseScript::Parts& body) {
    const CUgraphConditionalHandle condition = make_condition(1);
    inside(*add_conditional(CU_GRAPH_COND_TYPE_WHILE, condition, 1)).add_parts(body, condition);
  }

 private:
  Builder inside(CUgraph body) const { return {body, arguments_, run_, stream_, false}; }

  /// After `ends_`, which it replaces.
  void add_node(CUgraphNodeParams& parameters, bool is_ours) {
    std::vector<CUgraphNode> predecessors;
    for (const Node node : ends_) predecessors.push_back(node.handle);
    const bool overlaps =
        is_plain_ && stream_.gpu().overlaps_launches() && is_ours && ends_.size() == 1 && ends_[0].is_ours;
    const CUgraphEdgeData early{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    CUgraphNode node = nullptr;
    check(cuGraphAddNode(&node, graph_, predecessors.data(), overlaps ? &early : nullptr, predecessors.size(),
                         &parameters),
          "adding to a graph");
    ends_ = {{node, is_ours}};
  }

  void add_step(const Step& step, int offset, std::uint64_t token) {
    const std::byte* arguments = arguments_ + offset + step.offset;
    Run run = run_;
    run.token = token;
    void* values[] = {static_cast<void*>(&arguments), &run};
    CUgraphNodeParams parameters{.type = CU_GRAPH_NODE_TYPE_KERNEL};
    parameters.kernel = {step.function->handle, step.grid.x, step.grid.y, step.grid.z, step.threads, 1, 1,
                         step.shared_bytes,     values};
    add_node(parameters, true);
  }

  void add_captured(const std::function<void()>& queue) {
    const GraphHandle child = capture(stream_.gpu().context, stream_.handle(), queue);
    CUgraphNodeParams parameters{.type = CU_GRAPH_NODE_TYPE_GRAPH};
    parameters.graph = {child.get()};
    add_node(parameters, false);
  }

  CUgraphConditionalHandle make_condition(unsigned initial) const {
    CUgraphConditionalHandle condition = 0;
    check(cuGraphConditionalHandleCreate(&condition, graph_, stream_.gpu().context, initial,
                                         CU_GRAPH_COND_ASSIGN_DEFAULT),
          "adding a condition to a graph");
    return condition;
  }

  /// Returns its bodies.
  const CUgraph* add_conditional(CUgraphConditionalNodeType type, CUgraphConditionalHandle condition,
                                 std::size_t bodies) {
    CUgraphNodeParams parameters{.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
    parameters.conditional = {condition, type, static_cast<unsigned>(bodies), nullptr, stream_.gpu().context};
    add_node(parameters, false);
    return parameters.conditional.phGraph_out;
  }

  CUgraph graph_;
  const std::byte* arguments_;
  Run run_;
  Stream& stream_;
  bool is_plain_;
  Nodes ends_;
};

GraphHandle create_graph(CUcontext context) {
  CUgraph graph = nullptr;
  check(cuGraphCreate(&graph, 0), "making a graph");
  return {graph, {context}};
}

}  // namespace

Graph build_graph(const runtime::Leg& leg, const std::byte* arguments, const Run& run, Stream& stream) {
  const GraphHandle graph = create_graph(stream.gpu().context);
  const int lanes = Builder(graph.get(), arguments, run, stream, true).add_plan(leg, 0);
  return {instantiate(stream.gpu().context, graph.get()), lanes, PlanScript::of(leg).winners()};
}

Graph build_graph(const CourseScript& script, const std::byte* arguments, const Run& run, Stream& stream) {
  const GraphHandle graph = create_graph(stream.gpu().context);
  Builder builder(graph.get(), arguments, run, stream, false);
  script.is_loop ? builder.add_loop(script.parts) : builder.add_parts(script.parts);
  return {instantiate(stream.gpu().context, graph.get())};
}

}  // namespace supple::cuda
