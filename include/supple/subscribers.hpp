#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace supple::observe {
class Tracer;
class Profiler;
}  // namespace supple::observe

#pragma GCC visibility push(default)
namespace supple {

/// Watches every run of a model, in all its contexts, until it is stopped or destroyed.
class Subscription {
 public:
  void stop() { attachment_.reset(); }

 private:
  friend class Model;
  std::shared_ptr<void> attachment_;
};

class Trace : public Subscription {
 public:
  /// A line for each step of a region and for each kernel; the latest 100,000 are kept.
  std::vector<std::string> lines() const;

 private:
  friend class Model;
  Trace() = default;
  std::shared_ptr<observe::Tracer> tracer_;
};

class Profile : public Subscription {
 public:
  /// The time of each kind of kernel and of each launch, the costliest first.
  std::string table() const;

 private:
  friend class Model;
  Profile() = default;
  std::shared_ptr<observe::Profiler> profiler_;
};

}  // namespace supple
#pragma GCC visibility pop
