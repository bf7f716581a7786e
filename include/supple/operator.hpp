#pragma once

// Custom operators and conditions, written in C++. <supple/plugin.h> has the same for shared libraries.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>

#include <supple/plugin.h>
#include <supple/tensor.hpp>

#pragma GCC visibility push(default)
namespace supple {

using Attribute = std::variant<std::int64_t, float, std::string, Tensor, std::vector<std::int64_t>,
                               std::vector<float>, std::vector<std::string>>;

/// A node of the model. It keeps its address while the model lives.
struct NodeInfo {
  std::string name;  ///< Its first output's, if it has none.
  std::string domain;
  std::string op_type;
  int opset = 0;
  std::map<std::string, Attribute> attributes;
  std::vector<std::optional<DataType>> output_types;  ///< As the file declares them.
  std::string serialized;                             ///< As ONNX's `NodeProto`.
};

/// One launch of an operator or condition: a handle that is good until that returns, or if it blocks,
/// signals. An index out of range throws `RunError`.
class Call {
 public:
  explicit Call(supple_call& block) : block_(&block) {}

  const NodeInfo& node() const;
  int input_count() const { return block_->input_count; }
  int output_count() const { return block_->output_count; }

  /// Null if it is absent, and with no data if a condition reads only its shape. It must not be written.
  /// A blocking operator's inputs are copies that own their memory.
  Tensor input(int index) const;
  /// An exact output, or the room for a bounded one.
  Tensor output(int index) const;
  /// Settles an output's shape. An unbounded output gets its memory here; the others keep what they have.
  Tensor set_output(int index, DataType type, const Tensor::Shape& shape) const;

  /// Calls `task` for each index below `count`. Unless the operator blocks, that is on the model's threads,
  /// and a timeout or a cancellation throws between two tasks.
  void parallel(std::int64_t count, const std::function<void(std::int64_t index)>& task) const;

  /// Ends a blocking call, once, from any thread; with a `failure`, the run throws that as `RunError`.
  void signal(const std::optional<std::string>& failure = std::nullopt) const;

  /// The argument block, with the workspace, the stream, the context's id and the step.
  supple_call& block() const { return *block_; }

 private:
  supple_call* block_;
};

/// What a shape rule sees and declares. It runs when the model is lowered, over sizes that are symbols.
class Shapes {
 public:
  /// An integer that may differ from run to run.
  struct Size {
    Shapes* rule = nullptr;
    supple_size handle = 0;
  };
  using Sizes = std::vector<Size>;
  /// Division rounds down. Comparisons give 0 or 1.
  enum class Operation : std::uint8_t { add, subtract, multiply, divide, min, max, equal, less };

  virtual ~Shapes() = default;

  virtual const NodeInfo& node() const = 0;
  virtual int input_count() const = 0;
  /// Nothing if the input is absent.
  virtual std::optional<DataType> input_type(int index) = 0;
  virtual Sizes input_shape(int index) = 0;
  /// The elements of a small integer input.
  virtual Sizes input_values(int index) = 0;

  virtual Size constant(std::int64_t value) = 0;
  virtual Size compute(Operation operation, Size a, Size b) = 0;
  /// Its value, if that is the same in every run.
  virtual std::optional<std::int64_t> fixed(Size size) = 0;
  /// Its value, at the price of lowering the model again for each other one.
  virtual std::int64_t specialize(Size size) = 0;
  /// Fails each run in which `condition` is 0.
  virtual void require(Size condition, const std::string& message) = 0;

  /// An output that the rule does not declare is unbounded, with any type and rank.
  virtual void set_exact(int index, DataType type, const Sizes& shape) = 0;
  virtual void set_bounded(int index, DataType type, const Sizes& largest) = 0;
  virtual void set_unbounded(int index, std::optional<DataType> type, std::optional<int> rank) = 0;
  virtual void set_workspace(Size bytes) = 0;
};

inline Shapes::Size operator+(Shapes::Size a, Shapes::Size b) {
  return a.rule->compute(Shapes::Operation::add, a, b);
}
inline Shapes::Size operator-(Shapes::Size a, Shapes::Size b) {
  return a.rule->compute(Shapes::Operation::subtract, a, b);
}
inline Shapes::Size operator*(Shapes::Size a, Shapes::Size b) {
  return a.rule->compute(Shapes::Operation::multiply, a, b);
}
inline Shapes::Size operator/(Shapes::Size a, Shapes::Size b) {
  return a.rule->compute(Shapes::Operation::divide, a, b);
}

/// Any thread may call its functions, several at once. A `std::exception` from them becomes one of Supple's
/// errors.
struct Operator {
  std::function<void(Call)> run;
  /// Without it, all outputs are unbounded.
  std::function<void(Shapes&)> shapes;
  /// It has no effect but its outputs, so it need not run if nothing uses them.
  bool pure = false;
  /// A device may record what it launches, and replay that in its place.
  bool replayable = false;
  /// `run` returns at once, and unless it throws, `Call::signal` follows.
  bool blocking = false;
  /// For a blocking operator, in seconds. Past it, the run throws `DeadlineError`.
  std::optional<double> timeout;
  /// "cpu" and "cuda". With "cuda", a model on a GPU hands it tensors that are there, and a stream. With only
  /// "cpu", such a model copies them to the host and back.
  std::vector<std::string> devices = {"cpu"};
  /// The inputs that travel inside the argument block, as far as they fit.
  std::vector<int> inline_inputs;
};

/// What an `ai.supple::Condition` node calls.
using Condition = std::function<std::int32_t(Call)>;

}  // namespace supple
#pragma GCC visibility pop
