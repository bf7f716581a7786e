#pragma once

#include "api/state.hpp"
#include "api/status.hpp"
#include "base/objects.hpp"

namespace supple::api {

/// What stands behind a context: it turns named tensors into slots and back, and keeps the carried state.
/// One thread uses it at a time.
class Session {
 public:
  Session(std::shared_ptr<Engine> engine, std::vector<State> states);

  NamedTensors run(const NamedTensors& inputs, const RunOptions& options, const std::atomic<bool>* cancelled);

  /// Before it waits in a pool: gives up a workspace that other runs could miss under the memory limit.
  void rest();

  std::vector<std::string> state_names() const;
  Tensor state(std::string_view name);
  void set_state(std::string_view name, const Tensor& value);
  void select(std::span<const int64_t> rows);
  void reset();
  std::unique_ptr<Session> copy();

  bool keeps_status() const { return engine_->compiler().checks_floats(); }
  FloatStatus float_status(bool debug) const;
  void clear_float_status(bool debug);
  Status status;

 private:
  struct Entry {
    Request request;
    std::shared_ptr<runtime::Function> function;
    runtime::CallSite site;
  };

  /// An output that the caller gets.
  struct Result {
    int output = 0;
    const Tensor* into = nullptr;
  };

  void follow_caller(const NamedTensors& inputs, const RunOptions& options);
  void gather_inputs(const NamedTensors& inputs);
  void feed(int input, const Tensor& tensor);
  void gather_outputs(const NamedTensors& inputs, const RunOptions& options);
  Entry& entry();
  const runtime::Program& execute(const runtime::Supervision& supervision);
  const runtime::Program* execute_screened(const runtime::Supervision& supervision);
  const runtime::Program& execute_checked(runtime::Supervision supervision);
  bool needs_repair();
  bool take_status();
  NamedTensors collect(const runtime::Program& program);
  void prepare_states();
  runtime::Slot& value_of(int output, const runtime::Program& program);
  void commit(const runtime::Program& program);
  void release();
  State& find_state(std::string_view name);

  std::shared_ptr<Engine> engine_;
  runtime::Device& device_;
  runtime::Executor executor_;
  std::vector<State> states_;
  std::vector<State*> state_of_input_;
  std::vector<State*> state_of_output_;
  std::vector<std::unique_ptr<Entry>> entries_;
  int64_t runs_ = 0;
  int64_t next_screened_run_ = 0;
  int alarms_in_a_row_ = 0;

  // These belong to the run under way, and keep their memory for the next.
  std::vector<runtime::Slot> fed_;
  std::vector<bool> is_fed_;
  std::vector<Tensor> optionals_;
  ObjectStore objects_;
  std::vector<runtime::Slot> made_;
  std::vector<Result> results_;
  bool leaves_outputs_on_gpu_ = false;
  Request request_;
  std::vector<runtime::Slot*> input_slots_;
  std::vector<runtime::Slot*> output_slots_;
};

}  // namespace supple::api
