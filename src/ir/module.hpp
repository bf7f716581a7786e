#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include <supple/tensor.hpp>

#include "ir/graph.hpp"

namespace supple::ir {

/// What a module needs from the layers above it.
class Host {
 public:
  virtual ~Host() = default;
  /// Computes values that depend on nothing.
  virtual std::vector<Tensor> evaluate(std::span<const Value> values) = 0;
  /// A weight with the tensor's elements. Equal tensors get the same one, in every variant of the model.
  virtual std::shared_ptr<Weight> intern(const Tensor& tensor) = 0;
};

/// Thrown where a graph cannot be built further before the run has reached this point. The importer catches
/// it and leaves the rest to a `Resume`.
struct Undecided {};

/// An input of the main graph, and the symbols that it binds.
struct Parameter {
  Value value;
  Shape sizes;                ///< Each a symbol of its own, or a constant that the caller has checked.
  std::vector<Dim> elements;  ///< Symbols, if something has asked for its contents.
  Tensor example;             ///< Null at load. Only small integer tensors come with their elements.
};

/// One variant of a model: its graph, the guards under which that is right, and the place where nodes are
/// added.
class Module {
 public:
  enum class Outlook : std::uint8_t {
    load,     ///< No call has been seen: assume the usual case.
    example,  ///< Follow the parameters' examples.
    general,  ///< Likewise, but keep both branches of an If, since variants are piling up.
    certain,  ///< Assume nothing.
  };

  Module(Host& host, Outlook outlook) : host_(host), outlook_(outlook) {}

  Host& host() const { return host_; }
  Symbols& symbols() { return symbols_; }
  Graph& graph() { return graph_; }
  const std::vector<Parameter>& parameters() const { return parameters_; }
  const std::vector<Dim>& guards() const { return guards_; }
  int value_count() const { return static_cast<int>(values_.size()); }

  // Adding nodes.

  /// Adds an input. `sizes` are constants or new entry symbols.
  void add_parameter(DataType type, Shape sizes, Tensor example);
  /// Starts the main graph afresh, with what `assume` has learnt put into the inputs' shapes.
  void start();
  /// Whether starting again would give simpler shapes.
  bool has_learnt() const { return learnt_; }

  /// Adds a node with no check: ir/build.hpp has the shape rules.
  Value emit(Operation operation, Values inputs, DataType type, Shape shape);
  /// Adds a node that has no outputs yet.
  Node& emit(Operation operation, Values inputs);
  /// Makes the next output of `producer`, or an input for a graph if that is null.
  Value add_value(Node* producer, DataType type, Shape shape);
  /// The type and shape are those to give it where no run has told otherwise.
  Value add_opaque(Node* producer, DataType type = DataType::float32, Shape shape = {});

  /// `roll_back` removes what has been added to the current graph since `mark`.
  std::size_t mark() const { return levels_.back().graph->nodes.size(); }
  void roll_back(std::size_t mark);

  /// For each loop, by whatever its maker knows it by: which of its states' sizes have been seen to change,
  /// or nothing if their rank or type has. Without this, nested loops would be built 2^depth times.
  std::map<const void*, std::vector<std::optional<std::vector<bool>>>> changing_sizes;

  /// Given to each new node.
  Origins origins;

  /// While this lives, new nodes go to the end of `graph`.
  class Scope {
   public:
    Scope(Module& module, Graph& graph);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { module_.levels_.pop_back(); }

   private:
    Module& module_;
  };

  // Facts about symbols.

  /// Whether the caller may take `condition` as true. If that is not certain it becomes a guard, and a call
  /// that breaks it gets another variant. On false, the caller must build what is right either way.
  bool assume(Dim condition);
  /// The condition's value in this variant, under a guard; nothing if both cases must be built.
  std::optional<bool> decide(Dim condition);
  /// The value in this variant, under a guard. May throw `Undecided`.
  int64_t specialize(Dim dim);
  /// Whether `decide` or `specialize` would have answered, had there been an example.
  bool wants_example() const { return wants_example_; }

  /// Fails any run that gets here without `condition`; throws `ModelError` if all would.
  /// `message` has a `{}` for each detail.
  void require(Dim condition, std::string_view message, std::vector<Detail> details = {});
  /// Requires two sizes to be equal, and returns the simpler.
  Dim unify(Dim a, Dim b, std::string_view message, std::vector<Detail> details);

  // The elements of integer and boolean tensors.

  /// The elements, if they follow from constants, shapes and small inputs of the main graph.
  std::optional<std::vector<Dim>> contents(Value value);
  /// The elements, through a `Read` if they are computed. May throw `Undecided`.
  std::vector<Dim> read(Value value);
  /// Likewise for a tensor of one element, which may be opaque.
  Dim read_scalar(Value value);
  /// The elements as numbers, under guards if need be: for axes and the like. May throw `Undecided`.
  std::vector<int64_t> integers(Value value);

 private:
  struct Level {
    Graph* graph = nullptr;
    std::map<int, std::vector<Dim>> reads;
    std::set<std::pair<int, int64_t>> required;
  };

  void add_guard(Dim condition);
  void learn(Dim condition);
  Dim substitute(Dim dim) const;
  std::optional<std::vector<Dim>> parameter_contents(Value value);
  std::vector<Dim> emit_read(Value value, int64_t count);

  Host& host_;
  Outlook outlook_;
  Symbols symbols_;
  std::deque<ValueInfo> values_;
  std::deque<Node> nodes_;
  Graph graph_;
  std::vector<Level> levels_;
  std::vector<Parameter> parameters_;
  std::set<int> input_sizes_;  // Their symbols.
  std::vector<Dim> guards_;
  std::set<std::pair<int, int64_t>> guarded_;
  std::map<int, std::pair<Dim, Dim>> solved_;  // A symbol's number, the symbol, and what it equals.
  std::map<int, std::optional<std::vector<Dim>>> contents_;
  int contents_depth_ = 0;
  bool learnt_ = false;
  bool wants_example_ = false;
};

}  // namespace supple::ir
