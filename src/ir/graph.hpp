#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ir/operations.hpp"

namespace supple::ir {

class Module;
struct Items;
struct Node;

/// What a value can change with.
enum class Depends : std::uint8_t {
  nothing,  ///< Its shape and elements are fixed.
  sizes,    ///< On symbols, and on no tensor's elements.
  data,
};

struct ValueInfo {
  Module* module = nullptr;
  int id = 0;                ///< Below `Module::value_count`.
  Node* producer = nullptr;  ///< Null for an input of a graph.
  DataType type{};
  Shape shape;
  bool opaque = false;  ///< Its type and rank are known only in a run. Only control flow handles these.
  Depends depends = Depends::data;
  std::shared_ptr<const Items> items;  ///< What a container is known to hold, until the passes run.
};

/// A tensor that is assigned once. A cheap handle, null for an optional input that is absent.
class Value {
 public:
  Value() = default;
  explicit Value(ValueInfo* info) : info_(info) {}

  explicit operator bool() const { return info_ != nullptr; }
  bool operator==(const Value&) const = default;

  Module& module() const { return *info_->module; }
  int id() const { return info_->id; }
  DataType type() const { return info_->type; }
  const Shape& shape() const { return info_->shape; }
  int rank() const { return static_cast<int>(info_->shape.size()); }
  /// A negative axis counts from the end.
  Dim size(int axis) const { return info_->shape.at(axis < 0 ? axis + rank() : axis); }
  Dim count() const { return product(info_->shape); }
  bool opaque() const { return info_->opaque; }
  Depends depends() const { return info_->depends; }

  const std::shared_ptr<const Items>& items() const { return info_->items; }
  void set_items(std::shared_ptr<const Items> items) const { info_->items = std::move(items); }

  Node* producer() const { return info_->producer; }
  /// The producer's operation, if it is an `Op`.
  template <class Op>
  const Op* as() const;
  /// An input of the producer.
  Value input(int index) const;

 private:
  ValueInfo* info_ = nullptr;
};

using Values = std::vector<Value>;

/// Nodes in an order in which they can run. They may use any earlier value of the graphs around this one.
struct Graph {
  Values inputs;
  std::vector<Node*> nodes;
  Values outputs;
  bool fails = false;  ///< It ends in a `Require` that cannot hold, and has no outputs.
};

/// The labels of the model's own nodes that something was made from.
using Origins = std::vector<std::string_view>;

/// Each label is a whole string that lives as long as the model, so its address can stand for its node.
inline math::Origin token_of(std::string_view label) {
  return label.data();  // NOLINT(bugprone-suspicious-stringview-data-usage)
}

struct Node {
  Operation operation;
  Values inputs;
  Values outputs;  ///< Exactly one, unless the node has effects.
  std::vector<Graph> graphs;
  Origins origins;

  template <class Op>
  const Op* as() const {
    return std::get_if<Op>(&operation);
  }
  const char* name() const;
  bool has_effects() const;
  /// Whether it stays even if nothing uses its outputs, or the symbols that they bind.
  bool must_run() const;
  bool is_view() const;
  /// Whether it computes in float32 on tensors that may be 16-bit floats.
  bool takes_halves() const;
};

template <class Op>
const Op* Value::as() const {
  return info_->producer != nullptr ? info_->producer->as<Op>() : nullptr;
}

inline Value Value::input(int index) const { return info_->producer->inputs.at(index); }

}  // namespace supple::ir
