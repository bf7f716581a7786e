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
    const auto rival = [&](const PlanScript::Group& group) {
      return is_plain_ ? script.rival(group) : nullptr;
    };
    std::vector<std::vector<runtime::Use>> uses;
    std::vector<Claimant> claimants;
    for (const PlanScript::Group& group : script.groups) {
      std::vector<runtime::Use>& all = uses.emplace_back();
      Claimant& claimant = claimants.emplace_back(Claimant{.uses_scratch = rival(group) != nullptr});
      for (int i = group.first; i < group.end; ++i) {
        const Work* work = work_of(plan.kernels[i]);
        std::ranges::copy(plan.launches[i]->uses, std::back_inserter(all));
        claimant.uses_scratch |= work == nullptr || work->uses_scratch;
        claimant.touches_status |= plan.launches[i]->touches_status;
        claimant.is_ordered |= work == nullptr || work->is_ordered;
      }
      claimant.uses = all;
    }
    const Lanes lanes = assign_lanes(claimants);

    const Nodes before = ends_;
    std::vector<Nodes> ends;  // Of each group, which passes on its predecessors if it has no steps.
    const auto gather = [&](const std::vector<int>& kernels) {
      ends_ = kernels.empty() ? before : Nodes();
      for (const int kernel : kernels) {
        for (const Node node : ends[kernel]) {
          if (!std::ranges::contains(ends_, node.handle, &Node::handle)) ends_.push_back(node);
        }
      }
    };
    for (const PlanScript::Group& group : script.groups) {
      gather(lanes.predecessors[ends.size()]);
      if (rival(group) != nullptr) {
        add_captured([&, scratch = stream_.rival_scratch()] {
          rival(group)->launch(stream_.handle(), reinterpret_cast<std::byte*>(run_.workspace), scratch);
        });
      } else if (work_of(plan.kernels[group.first]) != nullptr) {
        for (const Cue& cue : script.cues(group)) add_step(cue, offset);
      } else {
        add_captured(
            [&] { stream_.call_application(plan.kernels[group.first], *plan.launches[group.first]); });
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
        add_step({step, loop});
      } else {
        const CUgraphConditionalHandle condition = make_condition(0);
        add_step({step, condition});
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

  void add_step(const Cue& cue, int offset = 0) {
    const Step& step = cue.step;
    const std::byte* arguments = arguments_ + offset + step.offset;
    Run run = cue.completed(run_, arguments_ + offset);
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
