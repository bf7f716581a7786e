#pragma once

#include <map>
#include <memory>
#include <span>

#include <supple/float_status.hpp>
#include <supple/run.hpp>

namespace supple::api {
class Session;
}

#pragma GCC visibility push(default)
namespace supple {

struct ContextOptions {
  /// For each output, the input that it becomes in the next run. A `*` matches alike on both sides.
  std::map<std::string, std::string> carry;
};

/// One caller's plans, workspace and carried state. It may outlive its model.
/// It does one thing at a time: a call that overlaps another, except `cancel`, throws `RunError`.
class Context {
 public:
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// A carried input is fed once, and feeding it again replaces it. A failed run leaves the state as it was.
  NamedTensors run(const NamedTensors& inputs, const RunOptions& options = {});

  /// The names of the carried inputs that have a value.
  std::vector<std::string> state_names() const;
  /// A copy of a carried input's value.
  Tensor state(std::string_view name) const;
  void set_state(std::string_view name, const Tensor& value);
  /// Keeps these rows of each state's first axis, in this order, as beam search needs.
  void select(std::span<const std::int64_t> rows);
  /// Forgets the state.
  void reset();
  /// A context that goes on from the same state.
  Context copy() const;

  /// The normal and the debug status are independent, and stay set until cleared.
  /// Both throw `RunError` unless the model keeps them: see `LoadOptions::check_floats`.
  FloatStatus float_status(bool debug = false) const;
  void clear_float_status(bool debug = false);

  /// Stops the run under way, if there is one, which throws `RunError`. Any thread may call it.
  void cancel();
  /// Frees the context's memory. All but `cancel` and `close` then throw `RunError`.
  void close();

 private:
  friend class Model;
  struct State;
  explicit Context(std::unique_ptr<api::Session> session);

  std::unique_ptr<State> state_;
};

}  // namespace supple
#pragma GCC visibility pop
