#pragma once

#include <atomic>
#include <mutex>

#include <supple/subscribers.hpp>

#include "onnx/source.hpp"
#include "runtime/observer.hpp"

namespace supple::api {

/// Wants the tensors of some nodes, which takes a program that still has them.
class Watcher : public std::enable_shared_from_this<Watcher> {
 public:
  /// Throws `InputError` if the pattern matches no node.
  Watcher(const onnx::SourceModel& source, std::string pattern, std::function<void(const NodeValues&)> show);

  /// See `onnx::Tap`.
  std::shared_ptr<const CustomNode> tap(const onnx::SourceNode& node);

  void stop() { has_stopped_ = true; }
  bool has_stopped() const { return has_stopped_; }

 private:
  bool matches(const onnx::SourceNode& node) const;

  std::string pattern_;
  std::function<void(const NodeValues&)> show_;
  std::atomic<bool> has_stopped_{false};
};

using Watchers = std::vector<std::shared_ptr<Watcher>>;

struct Subscribers {
  std::vector<std::shared_ptr<runtime::Observer>> observers;
  Watchers watchers;
};

/// Who is subscribed to a model's runs. Thread-safe.
class SubscriberList : public std::enable_shared_from_this<SubscriberList> {
 public:
  /// The subscriber gets every run that starts while the result lives.
  std::shared_ptr<void> add(const std::shared_ptr<runtime::Observer>& observer);
  std::shared_ptr<void> add(const std::shared_ptr<Watcher>& watcher);

  /// Null if there is none, which one load tells.
  std::shared_ptr<const Subscribers> current() const {
    if (!has_any_.load(std::memory_order_relaxed)) return nullptr;
    const std::lock_guard lock(mutex_);
    return current_;
  }

 private:
  using Edit = std::function<void(Subscribers&)>;
  std::shared_ptr<void> subscribe(const Edit& add, Edit remove);
  void edit(const Edit& change);

  mutable std::mutex mutex_;
  std::shared_ptr<const Subscribers> current_ = std::make_shared<Subscribers>();
  std::atomic<bool> has_any_{false};
};

}  // namespace supple::api
