#pragma once

#include <unordered_map>

#include "api/compiler.hpp"
#include "api/subscribers.hpp"
#include "base/mutex.hpp"

namespace supple::api {

/// One way to call the model. Inputs and outputs go by their positions in the file.
struct Request {
  std::vector<int> inputs;  ///< The required ones, and the optional ones that are fed.
  std::vector<int> outputs;
  Carried carried;  ///< By positions in the two lists above.
  Watchers watchers;
  int generation = 0;  ///< Of the repairs.
  passes::Scrutiny scrutiny{};

  bool operator==(const Request&) const = default;
};

/// All of a loaded model that its contexts share. Thread-safe.
class Engine {
 public:
  Engine(const std::shared_ptr<const MappedFile>& file, std::optional<std::filesystem::path> folder,
         LoadOptions options);

  const onnx::SourceModel& source() const { return source_; }
  runtime::Device& device() const { return *device_; }
  runtime::PlanningTotals& planning() { return planning_; }
  Compiler& compiler() { return compiler_; }
  int new_stream_id() { return streams_++; }
  std::uint64_t seed() const { return seed_; }

  bool repairs_overflows() const { return is_reduced(options_.precision) && compiler_.checks_floats(); }
  /// Throws `RunError` unless the float status is kept.
  void require_status() const;
  /// The name of the node with this very label.
  std::string node_name(math::Origin origin) const;

  int input_count() const { return static_cast<int>(source_.inputs.size()); }
  bool is_optional(int input) const { return optional_[input]; }
  /// These throw `InputError` for an unknown name. `guess` is tried first.
  int find_input(std::string_view name, int guess = 0) const;
  int find_output(std::string_view name) const;
  /// Throws `InputError` unless the tensor has the declared type, rank and fixed sizes.
  void check_input(int input, const Tensor& tensor) const;
  void check_input(int input, DataType type, const Tensor::Shape& shape) const;
  /// For an input that may be none: checks the tensor, unless it is null, and gives it as programs take it.
  Tensor admit_optional(int input, const Tensor& tensor) const;

  /// With every required input, and every output.
  const Request& plain_request() const { return plain_request_; }
  /// Whether a watcher has stopped or a repair has come, so that nothing will ask for it again.
  bool is_stale(const Request& request);
  onnx::Part part(const Request& request) const;
  std::shared_ptr<runtime::Function> function(const Request& request, bool is_loading = false);

  const std::shared_ptr<SubscriberList>& subscribers() const { return subscribers_; }
  runtime::Observer* failure_dump() const { return failure_dump_.get(); }

 private:
  LoadOptions options_;
  std::uint64_t seed_;
  Allocator allocator_;
  std::unique_ptr<runtime::Device> device_;
  onnx::SourceModel source_;
  Compiler compiler_;
  std::vector<bool> optional_;
  std::unordered_map<std::string_view, int> inputs_;
  std::unordered_map<std::string_view, int> outputs_;
  Request plain_request_;
  runtime::PlanningTotals planning_;
  std::atomic<int> streams_{0};

  Mutex making_mutex_;
  Mutex mutex_;
  std::vector<std::pair<Request, std::shared_ptr<runtime::Function>>> functions_;
  std::shared_ptr<SubscriberList> subscribers_ = std::make_shared<SubscriberList>();
  std::unique_ptr<runtime::Observer> failure_dump_;
};

/// The most ways of calling that a model, or a context, keeps programs for.
inline constexpr std::size_t max_requests = 32;

}  // namespace supple::api
