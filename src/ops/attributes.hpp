#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <supple/operator.hpp>

#include "ir/build.hpp"

namespace supple::ops {

using std::int64_t;

/// A graph that is an attribute. `Call::expand` adds its nodes.
struct Body {
  std::vector<ir::Declared> declared_inputs;
  std::vector<ir::Declared> declared_outputs;
};

/// Throws `ModelError` unless the graph has this many inputs and outputs.
void require_counts(const Body& body, int inputs, int outputs);

/// What a node says of itself, apart from its inputs' values. Reading an attribute marks it as understood,
/// and one that nothing reads fails the load. One of the wrong kind, or a missing one that has no default,
/// throws `ModelError`.
class Attributes {
 public:
  using Value = std::variant<int64_t, float, std::string, Tensor, const Body*, std::vector<int64_t>,
                             std::vector<float>, std::vector<std::string>, std::vector<const Body*>>;

  /// `identify` gives the node without its attributes.
  Attributes(int opset, int input_count, std::vector<bool> outputs, std::function<NodeInfo()> identify)
      : opset_(opset),
        input_count_(input_count),
        outputs_(std::move(outputs)),
        identify_(std::move(identify)) {}

  int opset() const { return opset_; }
  int input_count() const { return input_count_; }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  /// Whether the node names this output.
  bool has_output(int index) const { return index < output_count() && outputs_[index]; }

  /// `T` is one of the types of `Value`.
  template <class T>
  std::optional<T> find(std::string_view name) {
    const Value* value = read(name, Value(T{}).index());
    return value != nullptr ? std::optional(std::get<T>(*value)) : std::nullopt;
  }

  template <class T>
  T get(std::string_view name) {
    std::optional<T> value = find<T>(name);
    if (!value) missing(name);
    return *std::move(value);
  }

  int64_t integer(std::string_view name, int64_t fallback) { return find<int64_t>(name).value_or(fallback); }
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  float real(std::string_view name, float fallback) { return find<float>(name).value_or(fallback); }
  std::optional<std::vector<int64_t>> integers(std::string_view name) {
    return find<std::vector<int64_t>>(name);
  }

  /// The position of a string attribute among `options`, whose first is the default. Another string throws
  /// `UnsupportedError`.
  int choice(std::string_view name, std::initializer_list<std::string_view> options);

  /// An attribute that names an element type. One that Supple lacks throws `UnsupportedError`.
  std::optional<DataType> type(std::string_view name);

  /// Accepts an attribute that has no effect on any result.
  void ignore(std::string_view name);

  /// The whole node, for the application's code. This reads every attribute, and a graph throws
  /// `UnsupportedError`.
  NodeInfo describe();

  void add(std::string name, Value value);
  std::vector<std::string> unread() const;

 private:
  struct Entry {
    std::string name;
    Value value;
    bool read = false;
  };

  const Value* read(std::string_view name, std::size_t kind);
  [[noreturn]] static void missing(std::string_view name);

  int opset_;
  int input_count_;
  std::vector<bool> outputs_;
  std::function<NodeInfo()> identify_;
  std::vector<Entry> entries_;
};

/// The type with this number in ONNX. One that Supple lacks throws `UnsupportedError`.
DataType data_type_from_onnx(int64_t number);

}  // namespace supple::ops
