#pragma once

#include <functional>
#include <limits>
#include <map>
#include <string>

#include "ir/build.hpp"
#include "ops/attributes.hpp"

namespace supple::ops {

/// The opsets of the default domain that load.
inline constexpr int oldest_opset = 7;
inline constexpr int newest_opset = 29;

/// One use of an operator, in one variant of the model.
struct Call {
  ir::Module& module;
  ir::Values inputs;  ///< None is opaque. The required ones are there, and an absent optional one is null.
  std::function<ir::Values(const Body& body, const ir::Values& inputs)> expand;
  /// An operator that only starts its work sets this, which gives its outputs when they are first needed.
  mutable std::function<ir::Values()> finish;

  /// Null past the end.
  ir::Value operator[](std::size_t index) const {
    return index < inputs.size() ? inputs[index] : ir::Value();
  }
};

/// Adds a node's work to the module, and gives its outputs; those that the node does not name may be null or
/// left out. Throws `ModelError` for inputs that cannot be right. It is kept with the model, and called from
/// any thread.
using Expansion = std::function<ir::Values(const Call& call)>;

enum class Effect : std::uint8_t {
  none,
  ordered,  ///< It runs even if nothing uses its outputs, and keeps its place among others like it.
  barrier,  ///< It acts on the float status: likewise, and no arithmetic on floats moves across it.
};

struct Signature {
  static constexpr int many = std::numeric_limits<int>::max();
  int since = 1;     ///< The first opset that has the operator.
  int inputs = 1;    ///< The required ones.
  int optional = 0;  ///< How many more may follow. `many` after a required one may not be absent.
  int outputs = 1;   ///< At most.
  Effect effect = Effect::none;
  bool on_host = false;     ///< Whether its work is the host's, whatever the model's device.
  bool containers = false;  ///< Whether an input may be a sequence, a map or an optional.
};

struct Operator {
  Signature signature;
  /// Reads a node's attributes, once, at load.
  std::function<Expansion(Attributes& attributes)> parse;
};

/// The operators by name: "Relu" in the default domain, and "domain::Name" in another.
class Registry {
 public:
  Registry() = default;
  /// Starts from the operators of `base`, which must outlive this.
  explicit Registry(const Registry* base) : base_(base) {}

  void add(std::string name, Operator op) { operators_.emplace(std::move(name), std::move(op)); }
  void add(std::string name, Signature signature, std::function<Expansion(Attributes&)> parse) {
    add(std::move(name), {signature, std::move(parse)});
  }

  /// For an operator that has no attributes.
  void add(std::string name, Signature signature, Expansion expansion) {
    add(std::move(name), signature, [expansion = std::move(expansion)](Attributes&) { return expansion; });
  }

  const Operator* find(std::string_view name) const {
    const auto found = operators_.find(name);
    return found != operators_.end() ? &found->second : base_ != nullptr ? base_->find(name) : nullptr;
  }

  /// Those that were added on top of the base.
  const auto& operators() const { return operators_; }

  /// Whether the name was added on top of the base.
  bool extends(std::string_view name) const { return base_ != nullptr && operators_.contains(name); }

  /// Asked about each node that is otherwise unsupported.
  std::function<std::optional<Operator>(const NodeInfo&)> fallback;

 private:
  const Registry* base_ = nullptr;
  std::map<std::string, Operator, std::less<>> operators_;
};

/// Every operator that Supple has. `Constant` is not among them: the importer treats it as an initializer.
const Registry& standard_operators();

}  // namespace supple::ops
