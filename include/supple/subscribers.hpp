#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <supple/devices.hpp>
#include <supple/float_status.hpp>

namespace supple::observe {
class Dumper;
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

/// What some launches cost together.
struct Cost {
  std::string name;
  std::string
      details;  ///< For a launch: its arguments, as first seen. For a node: the kernels that it is part of.
  std::int64_t calls = 0;
  double seconds = 0;
  double bytes = 0;  ///< Of the tensors and weights that they touch.
  double operations = 0;
};

/// Each list has the costliest first.
struct ProfileTotals {
  std::vector<Cost> kernels;
  std::vector<Cost> launches;
  /// The model's own nodes. A fused launch counts in full for each of its nodes.
  std::vector<Cost> nodes;
  double seconds = 0;
  std::int64_t peak_bytes = 0;  ///< The most that a region had in use, without its weights.
  std::int64_t runs = 0;
};

/// What a report shows beside the launches.
struct ReportFacts {
  std::string title;
  std::string device;
  std::optional<Limits> limits;
  std::optional<FloatStatus> float_status;
  std::vector<std::string> repairs;
};

class Profile : public Subscription {
 public:
  ProfileTotals totals() const;
  std::string table() const;
  /// The latest 100,000 launches as Chrome trace JSON, which Perfetto opens.
  std::string chrome_trace() const;
  /// The model's own, with the debug status of its `run`. On a CPU, this measures the limits.
  ReportFacts facts() const { return facts_(); }
  /// One page of HTML that needs nothing else.
  std::string report(const ReportFacts& facts) const;
  /// Writes a report if the path ends in ".html", and otherwise `chrome_trace()`. Throws `RunError`.
  void save(const std::filesystem::path& path, const std::optional<ReportFacts>& facts = std::nullopt) const;

 private:
  friend class Model;
  Profile() = default;
  std::shared_ptr<observe::Profiler> profiler_;
  std::function<ReportFacts()> facts_;
};

/// The tensors of a node that has just run, valid only during the call. One that is absent is null.
struct NodeValues {
  std::string name;
  std::string label;  ///< As errors and traces name the node.
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

class Dump : public Subscription {
 public:
  /// Those written so far, in order.
  std::vector<std::filesystem::path> files() const;

 private:
  friend class Model;
  Dump() = default;
  std::shared_ptr<observe::Dumper> dumper_;
};

}  // namespace supple
#pragma GCC visibility pop
