#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/error.hpp"
#include "passes/passes.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;

// A value may be folded if it has at most this many elements, or this many times those of a constant that
// it is made from.
constexpr double free_count = 1 << 18;
constexpr double max_growth = 4;

/// For a fixed shape, whose count may not fit an integer.
double count_of(Value value) {
  double count = 1;
  for (const Dim size : value.shape()) count *= static_cast<double>(*size.constant());
  return count;
}

bool merges_axes(Value view) {
  if (view.as<Reshape>() == nullptr) return false;
  const auto groups = group_axes(view.input(0).shape(), view.shape());
  return !groups ||
         std::ranges::any_of(*groups, [](const AxisGroup& group) { return group.from.size() > 1; });
}

/// Finds the last values of each stretch of work on constants.
class Finder {
 public:
  explicit Finder(Module& module) : facts_(module.value_count()) { search(module.graph()); }

  Values found;

  bool may_fail(Value value) const { return facts_[value.id()].may_fail; }

  std::vector<bool> certain_constants() const {
    std::vector<bool> certain;
    for (const Facts& facts : facts_) certain.push_back(facts.foldable && facts.is_small && !facts.may_fail);
    return certain;
  }

 private:
  struct Facts {
    bool foldable = false;
    bool is_small = false;
    bool may_fail = false;
    bool is_strided = false;  ///< A view whose elements may be out of order.
    bool is_copy = false;     ///< A view that strides may be unable to express.
    bool wanted = false;
    double largest_constant = 0;
  };

  void search(const Graph& graph) {
    for (const Node* node : graph.nodes) {
      for (const Graph& nested : node->graphs) search(nested);
      if (!node->has_effects() && admit(*node)) continue;
      for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        const Value input = node->inputs[i];
        if (input && is_packed_in_parts(*node, i)) {
          for (const Value part : input.producer()->inputs) want(part);
        } else if (i == 1 && widened_half(input) &&
                   (node->as<MatMul>() != nullptr || node->as<Conv>() != nullptr)) {
          want(widened_half(input));  // Such weights are packed as they are.
        } else if (input) {
          want(input);
        }
      }
    }
    for (const Value output : graph.outputs) want(output);
  }

  static bool is_packed_in_parts(const Node& node, std::size_t index) {
    const Value b = node.inputs[index];
    if (b.as<Concat>() == nullptr || b.as<Concat>()->axis != 1 || b.rank() != 2) return false;
    // Only merged products have a Concat of their own for each of the three.
    if (const auto* op = node.as<QuantizedProduct>()) {
      return op->blame.parts.size() > 1 && index > 0 && index < first_tape_input(node.operation);
    }
    return index == 1 && node.as<MatMul>() != nullptr && math::compute_type(b.type()) == DataType::float32;
  }

  bool admit(const Node& node) {
    const Value output = node.outputs[0];
    if (output.depends() != Depends::nothing) return false;
    Facts own{.may_fail = passes::may_fail(node)};
    double work = count_of(output);
    if (node.as<Constant>() != nullptr) own.largest_constant = work;
    for (const Value input : node.inputs) {
      if (!input) continue;
      const Facts& facts = facts_[input.id()];
      if (!facts.foldable) return false;
      own.may_fail = own.may_fail || facts.may_fail;
      own.largest_constant = std::max(own.largest_constant, facts.largest_constant);
      work = std::max(work, count_of(input));
    }
    own.is_small = work <= std::max(free_count, max_growth * own.largest_constant);
    own.foldable = node.is_view() || own.is_small;
    if (node.is_view()) {
      const bool was_strided = facts_[node.inputs[0].id()].is_strided;
      own.is_copy = own.is_small && was_strided && merges_axes(output);
      own.is_strided = node.as<Reshape>() == nullptr || (was_strided && !own.is_copy);
    }
    facts_[output.id()] = own;
    return own.foldable;
  }

  /// True views stay: they cost nothing in a run, and folding one would hold its elements twice.
  void want(Value value) {
    while (facts_[value.id()].foldable && !std::exchange(facts_[value.id()].wanted, true)) {
      if (value.producer()->is_view() && !facts_[value.id()].is_copy) {
        value = value.input(0);
      } else if (value.as<Constant>() == nullptr) {
        found.push_back(value);
      }
    }
  }

  std::vector<Facts> facts_;
};

/// Nothing if it fails: the error belongs to the runs that get there.
std::vector<Tensor> try_to_evaluate(Module& module, const Values& values) {
  try {
    return values.empty() ? std::vector<Tensor>() : module.host().evaluate(values);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::vector<bool> find_foldable(Module& module) { return Finder(module).certain_constants(); }

void fold_constants(Module& module) {
  Finder finder(module);
  Values& values = finder.found;
  std::vector<Tensor> tensors = try_to_evaluate(module, values);
  if (tensors.empty() && std::erase_if(values, [&](Value value) { return finder.may_fail(value); }) > 0) {
    tensors = try_to_evaluate(module, values);
  }
  if (tensors.empty()) return;

  std::unordered_map<int, Tensor> results;
  for (std::size_t i = 0; i < values.size(); ++i) results[values[i].id()] = std::move(tensors[i]);
  rewrite(module, {[&](Value value, const Uses&) {
            const auto result = results.extract(value.id());
            return result ? constant(module, result.mapped()) : Value();
          }});
}

}  // namespace supple::passes
