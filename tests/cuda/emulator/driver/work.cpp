#include "driver/work.hpp"

#include "driver/driver.hpp"

namespace emulator {

Execution::Execution(const Work& work, Conditions* conditions, std::optional<uint32_t> overlaps_from,
                     std::vector<Launches> unordered)
    : work_(work), conditions_(conditions), unordered_(std::move(unordered)) {
  if (work.kind == Work::kernel) {
    Driver& d = driver();
    const Kernel& kernel = work.function->kernel;
    const auto serial = static_cast<uint32_t>(++d.counts.kernels_run);
    const int per_multiprocessor =
        d.gpu.resident_blocks(kernel, volume(work.configuration.block), work.configuration.shared_bytes);
    launch_.emplace(kernel, work.configuration,
                    Surroundings{d.memory, conditions, d.gpu.multiprocessors * per_multiprocessor, serial,
                                 overlaps_from.value_or(serial), unordered_});
  } else if (work.kind == Work::host_call) {
    host_call_ = std::async(std::launch::async, work.call);  // It may block until the caller does something.
  } else if (work.kind == Work::graph) {
    if (!conditions_) conditions_ = &(own_conditions_ = work.bodies[0]->conditions);
    start_graph(*work.bodies[0]);
  }
}

bool Execution::advance(int64_t& budget) {
  switch (work_.kind) {
    case Work::kernel: return launch_->advance(budget);
    case Work::host_call:
      return host_call_.wait_for(std::chrono::microseconds(200)) == std::future_status::ready;
    case Work::graph: return advance_graph(budget);
    case Work::conditional: return advance_conditional(budget);
    case Work::action:
      if (work_.call) work_.call();
  }
  return true;
}

std::optional<uint32_t> Execution::overlap() const {
  return launch_ ? std::optional(launch_->dependents_overlap_from()) : std::nullopt;
}

bool Execution::advance_conditional(int64_t& budget) {
  constexpr int64_t cost_of_a_trip = 1000;
  const bool loops = work_.condition_type == CU_GRAPH_COND_TYPE_WHILE;
  for (; budget > 0; budget -= cost_of_a_trip) {
    if (!graph_) {
      const uint32_t value = conditions_->at(work_.handle);
      require(value != unset_condition, "a conditional node reads a handle that nothing has set",
              CUDA_ERROR_LAUNCH_FAILED);
      const size_t body = work_.condition_type == CU_GRAPH_COND_TYPE_SWITCH ? value : size_t{value == 0};
      if (body >= work_.bodies.size()) return true;
      start_graph(*work_.bodies[body]);
    }
    if (!advance_graph(budget)) return false;
    if (!loops) return true;
    graph_ = nullptr;
  }
  return false;
}

void Execution::start_graph(const Graph& graph) {
  graph_ = &graph;
  nodes_.assign(graph.nodes.size(), {});
  for (size_t i = 0; i < nodes_.size(); ++i) {
    for (const Graph::Edge& edge : graph.nodes[i].edges) nodes_[edge.from].dependents.push_back(i);
    nodes_[i].unmet = graph.nodes[i].edges.size();
    if (nodes_[i].unmet == 0) ready_.push(i);
  }
}

void Execution::start_node(size_t index) {
  std::optional<uint32_t> overlaps_from;
  std::vector<uint64_t>& ancestors = nodes_[index].ancestors;
  ancestors.resize(nodes_.size() / 64 + 1);
  for (const auto [from, programmatic] : graph_->nodes[index].edges) {
    if (programmatic) overlaps_from = std::min(overlaps_from.value_or(UINT32_MAX), *nodes_[from].overlap);
    for (size_t word = 0; word < ancestors.size(); ++word) ancestors[word] |= nodes_[from].ancestors[word];
    ancestors[from / 64] |= uint64_t{1} << from % 64;
  }
  std::vector<Launches> unordered = unordered_;
  for (size_t other = 0; other < nodes_.size(); ++other) {
    const bool has_run = nodes_[other].launches.end != 0;
    if (has_run && !(ancestors[other / 64] >> other % 64 & 1)) unordered.push_back(nodes_[other].launches);
  }
  nodes_[index].launches.first = driver().counts.kernels_run + 1;
  node_ = std::make_unique<Execution>(graph_->nodes[index].work, conditions_, overlaps_from,
                                      std::move(unordered));
}

bool Execution::advance_graph(int64_t& budget) {
  while (!ready_.empty()) {
    const size_t index = ready_.top();
    if (!node_) start_node(index);
    if (!node_->advance(budget)) return false;
    nodes_[index].overlap = node_->overlap();
    nodes_[index].launches.end = driver().counts.kernels_run + 1;
    node_.reset();
    ready_.pop();
    for (const size_t dependent : nodes_[index].dependents) {
      if (--nodes_[dependent].unmet == 0) ready_.push(dependent);
    }
  }
  return true;
}

}  // namespace emulator
