// Entry points: graphs.

#include <algorithm>
#include <set>

#include "driver/driver.hpp"

using namespace emulator;

namespace {

std::shared_ptr<Graph> clone(const Graph& graph) {
  auto copy = std::make_shared<Graph>(graph);
  for (Graph::Node& node : copy->nodes) {
    for (std::shared_ptr<Graph>& body : node.work.bodies) body = clone(*body);
  }
  return copy;
}

bool contains(const Graph& graph, Work::Kind kind) {
  return std::ranges::any_of(graph.nodes, [&](const Graph::Node& node) {
    return node.work.kind == kind ||
           std::ranges::any_of(node.work.bodies, [&](const auto& body) { return contains(*body, kind); });
  });
}

/// Gathers the handles of a graph and of those inside it into `all`, and checks their uses.
void collect_conditions(const Graph& graph, Conditions& all, std::set<uint64_t>& used) {
  all.insert(graph.conditions.begin(), graph.conditions.end());
  for (const Graph::Node& node : graph.nodes) {
    if (node.work.kind != Work::conditional) continue;
    require(all.contains(node.work.handle), "a conditional node has the handle of another graph");
    require(used.insert(node.work.handle).second, "two conditional nodes have one handle");
    for (const std::shared_ptr<Graph>& body : node.work.bodies) {
      require(!contains(*body, Work::host_call), "a conditional node's body calls the host");
      collect_conditions(*body, all, used);
    }
  }
}

Work child_work(const Graph& child) {
  require(!contains(child, Work::conditional), "a child graph has conditional nodes",
          CUDA_ERROR_NOT_SUPPORTED);
  return {.kind = Work::graph, .bodies = {clone(child)}};
}

Work conditional_work(Driver& d, CUDA_CONDITIONAL_NODE_PARAMS& p) {
  const unsigned most = p.type == CU_GRAPH_COND_TYPE_WHILE ? 1
                        : p.type == CU_GRAPH_COND_TYPE_IF  ? 2
                                                           : UINT32_MAX;
  require(p.size >= 1 && p.size <= most, "a conditional node of this type cannot have so many bodies");
  require(p.ctx == primary_context(), "a conditional node needs its handle's context");
  Work work{.kind = Work::conditional, .handle = p.handle, .condition_type = p.type};
  const auto handles = std::make_shared<std::vector<CUgraph>>();
  for (unsigned i = 0; i < p.size; ++i)
    handles->push_back(d.graphs.add(work.bodies.emplace_back(std::make_shared<Graph>())));
  p.phGraph_out = handles->data();
  work.body_handles = handles;
  return work;
}

Work work_of(Driver& d, CUgraphNodeParams& p) {
  require(p.reserved0[0] == 0 && p.reserved0[1] == 0 && p.reserved0[2] == 0 && p.reserved2 == 0,
          "a node's reserved fields are not 0");
  switch (p.type) {
    case CU_GRAPH_NODE_TYPE_EMPTY: return {};
    case CU_GRAPH_NODE_TYPE_KERNEL: return kernel_work(p.kernel);
    case CU_GRAPH_NODE_TYPE_GRAPH: return child_work(*d.graphs.at(p.graph.graph));
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return conditional_work(d, p.conditional);
    case CU_GRAPH_NODE_TYPE_MEMSET:
      require(p.memset.height == 1, "the emulator fills single rows only", CUDA_ERROR_NOT_SUPPORTED);
      return fill_work(p.memset.dst, p.memset.value, p.memset.elementSize, p.memset.width);
    case CU_GRAPH_NODE_TYPE_MEMCPY: {
      const CUDA_MEMCPY3D& c = p.memcpy.copyParams;
      require(c.Depth == 1, "the emulator copies single planes only", CUDA_ERROR_NOT_SUPPORTED);
      return copy_work({c.srcXInBytes, c.srcY, c.srcMemoryType, c.srcHost, c.srcDevice, c.srcArray,
                        c.srcPitch, c.dstXInBytes, c.dstY, c.dstMemoryType, c.dstHost, c.dstDevice,
                        c.dstArray, c.dstPitch, c.WidthInBytes, c.Height},
                       false);
    }
    default: fail(CUDA_ERROR_NOT_SUPPORTED, "the emulator does not know nodes of type %d", p.type);
  }
}

Graph::Edge edge_to(const Work& work, const Graph& graph, const NodeName& from, const CUgraphEdgeData& data) {
  require(from.graph == &graph, "a node depends on one of another graph");
  const bool programmatic = data.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  require(data.to_port == 0 && (programmatic || data.from_port == 0),
          "an edge has a port that its type does not allow");
  require(!programmatic || (work.kind == Work::kernel && graph.nodes[from.index].work.kind == Work::kernel),
          "a programmatic edge must join two kernels");
  return {from.index, programmatic && data.from_port != CU_GRAPH_KERNEL_NODE_PORT_DEFAULT};
}

void destroy(Driver& d, CUgraph handle) {
  for (const Graph::Node& node : d.graphs.at(handle)->nodes) {
    if (node.handle) d.nodes.remove(node.handle);
    if (!node.work.body_handles) continue;
    for (CUgraph body : *node.work.body_handles) destroy(d, body);
  }
  d.graphs.remove(handle);
}

void check_loaded(const Driver& d, const Graph& graph) {
  for (const Graph::Node& node : graph.nodes) {
    require(!node.work.function || d.function_of.contains(&node.work.function->kernel),
            "a graph holds a kernel whose module is unloaded");
    for (const std::shared_ptr<Graph>& body : node.work.bodies) check_loaded(d, *body);
  }
}

}  // namespace

CUresult cuGraphCreate(CUgraph* handle, unsigned) {
  return api([&](Driver& d) { *handle = d.graphs.add(std::make_shared<Graph>()); });
}

CUresult cuGraphDestroy(CUgraph handle) {
  return api([&](Driver& d) { destroy(d, handle); });
}

CUresult cuGraphAddNode(CUgraphNode* handle, CUgraph graph_handle, const CUgraphNode* dependencies,
                        const CUgraphEdgeData* data, size_t count, CUgraphNodeParams* parameters) {
  return api([&](Driver& d) {
    Graph& graph = *d.graphs.at(graph_handle);
    Graph::Node node{work_of(d, *parameters)};
    require(std::set(dependencies, dependencies + count).size() == count, "a node has one dependency twice");
    for (size_t i = 0; i < count; ++i) {
      node.edges.push_back(
          edge_to(node.work, graph, *d.nodes.at(dependencies[i]), data ? data[i] : CUgraphEdgeData{}));
    }
    *handle = node.handle = d.nodes.add(std::make_shared<NodeName>(NodeName{&graph, graph.nodes.size()}));
    graph.nodes.push_back(std::move(node));
  });
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* handle, CUgraph graph, const CUgraphNode* dependencies,
                                  size_t count, CUgraph child) {
  CUgraphNodeParams parameters{.type = CU_GRAPH_NODE_TYPE_GRAPH};
  parameters.graph.graph = child;
  return cuGraphAddNode(handle, graph, dependencies, nullptr, count, &parameters);
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graph, CUcontext context,
                                        unsigned value, unsigned flags) {
  return api([&](Driver& d) {
    require(context == primary_context(), "a conditional handle needs a context");
    *handle = ++d.last_conditional_handle;
    d.graphs.at(graph)->conditions[*handle] = flags & CU_GRAPH_COND_ASSIGN_DEFAULT ? value : unset_condition;
  });
}

CUresult cuGraphInstantiate(CUgraphExec* handle, CUgraph graph_handle, unsigned long long) {
  return api([&](Driver& d) {
    const std::shared_ptr<Graph> graph = clone(*d.graphs.at(graph_handle));
    Conditions conditions;
    std::set<uint64_t> used;
    collect_conditions(*graph, conditions, used);
    require(used.size() == conditions.size(), "a conditional handle has no node");
    graph->conditions = std::move(conditions);
    ++d.counts.instantiations;
    *handle = d.executables.add(std::make_shared<Executable>(Executable{graph}));
  });
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  return api([&](Driver& d) { d.executables.remove(handle); });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  return api([&](Driver& d) {
    Executable& executable = *d.executables.at(handle);
    Stream& stream = d.stream(stream_handle);
    stream.forbid_capture("launching a graph");
    check_loaded(d, *executable.graph);
    ++d.counts.graph_launches;
    stream.push({.kind = Work::graph, .bodies = {executable.graph}}, {executable.last_launch});
    executable.last_launch = stream.end();
  });
}
