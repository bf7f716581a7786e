#include "api/subscribers.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.hpp"

namespace supple::api {

Watcher::Watcher(const onnx::SourceModel& source, std::string pattern,
                 std::function<void(const NodeValues&)> show)
    : pattern_(std::move(pattern)), show_(std::move(show)) {
  for (const onnx::SourceGraph& graph : source.graphs) {
    if (std::ranges::any_of(graph.nodes, [&](const onnx::SourceNode& node) { return matches(node); })) return;
  }
  fail<InputError>("{} matches the name or operator of no node", quote(pattern_));
}

bool Watcher::matches(const onnx::SourceNode& node) const {
  const auto fits = [&](const std::string& text) {
    return text == pattern_ || fnmatch(pattern_.c_str(), text.c_str(), 0) == 0;
  };
  return fits(node.name) || fits(node.op_type) || node.label == pattern_;
}

std::shared_ptr<const CustomNode> Watcher::tap(const onnx::SourceNode& node) {
  if (!matches(node)) return nullptr;
  const auto run = [self = shared_from_this(), &node](Call call) {
    NodeValues values{node.name, node.label};
    for (int i = 0; i < call.input_count(); ++i) {
      (i < std::ssize(node.inputs) ? values.inputs : values.outputs).push_back(call.input(i));
    }
    if (!self->has_stopped()) self->show_(values);
  };
  return std::make_shared<const CustomNode>(NodeInfo{node.name, "ai.supple", "Watch"},
                                            Operator{.run = run, .pure = true});
}

std::shared_ptr<void> SubscriberList::add(const std::shared_ptr<runtime::Observer>& observer) {
  return subscribe([&](Subscribers& all) { all.observers.push_back(observer); },
                   [observer](Subscribers& all) { std::erase(all.observers, observer); });
}

std::shared_ptr<void> SubscriberList::add(const std::shared_ptr<Watcher>& watcher) {
  return subscribe([&](Subscribers& all) { all.watchers.push_back(watcher); },
                   [watcher](Subscribers& all) {
                     std::erase(all.watchers, watcher);
                     watcher->stop();
                   });
}

std::shared_ptr<void> SubscriberList::subscribe(const Edit& add, Edit remove) {
  edit(add);
  return {this,
          [self = shared_from_this(), remove = std::move(remove)](void* /*list*/) { self->edit(remove); }};
}

void SubscriberList::edit(const Edit& change) {
  const std::lock_guard lock(mutex_);
  auto next = std::make_shared<Subscribers>(*current_);
  change(*next);
  has_any_ = !next->observers.empty() || !next->watchers.empty();
  current_ = std::move(next);
}

}  // namespace supple::api
