// Work of which only a slice is used is done only for that slice: the first token of a classifier, the last
// of a prompt.

#include <algorithm>
#include <ranges>
#include <utility>

#include "passes/passes.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;

/// A slice along the middle axis of a tensor that is seen as `[outer, extent, inner]`. No Reshape changes it.
struct Cut {
  Dim outer;
  Dim extent;
  Dim inner;
  Dim start;
  Dim count;
  bool operator==(const Cut&) const = default;
};

Dim count_after(const Shape& shape, int axis) { return product(std::span(shape).subspan(axis + 1)); }

/// A cut within one axis, which is all that its `outer`, `extent` and `inner` count.
struct AxisCut {
  int axis = 0;
  Cut cut;

  static std::optional<AxisCut> of(const Shape& shape, const Cut& cut) {
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const auto outer = divide_exactly(cut.outer, count_before(shape, axis));
      const auto inner = divide_exactly(cut.inner, count_after(shape, axis));
      if (outer && inner && *outer * cut.extent * *inner == shape[axis])
        return AxisCut{axis, {*outer, cut.extent, *inner, cut.start, cut.count}};
    }
    return std::nullopt;
  }

  Cut in(const Shape& shape) const {
    return {count_before(shape, axis) * cut.outer, cut.extent, cut.inner * count_after(shape, axis),
            cut.start, cut.count};
  }

  Shape left_of(Shape shape) const {
    shape[axis] = cut.outer * cut.count * cut.inner;
    return shape;
  }

  Value from(Value x) const {
    Shape split = x.shape();
    split[axis] = cut.outer;
    split.insert(split.begin() + axis + 1, {cut.extent, cut.inner});
    return reshaped(slice(reshaped(x, std::move(split)), axis + 1, cut.start, cut.count), left_of(x.shape()));
  }
};

class Cutter {
 public:
  explicit Cutter(Module& module) : module_(module), facts_(module.value_count()) {}

  void run() {
    count_uses(module_.graph());
    look_back(module_.graph());
    if (is_worthwhile_) rebuild(module_.graph());
  }

 private:
  struct Facts {
    const Graph* graph = nullptr;
    int uses = 0;
    bool is_whole = false;  ///< Some user needs more than `cut`.
    std::optional<Cut> cut;
    std::optional<AxisCut> place;  ///< Set if only the cut is computed.
    InputAxes input_axes;
    Value part;
  };

  Facts& facts(Value value) { return facts_[value.id()]; }

  void count_uses(const Graph& graph) {
    for (const Node* node : graph.nodes) {
      for (const Graph& nested : node->graphs) count_uses(nested);
      for (const Value input : node->inputs) {
        if (input) ++facts(input).uses;
      }
      for (const Value output : node->outputs) facts(output).graph = &graph;
    }
  }

  void want(Value value, const Graph& graph, const std::optional<Cut>& cut = std::nullopt) {
    Facts& known = facts(value);
    known.is_whole = known.is_whole || !cut || known.graph != &graph || (known.cut && known.cut != cut);
    known.cut = cut;
  }

  /// The cut that a Slice makes, if work before it could gain from that.
  std::optional<Cut> cut_of(const Node& node) {
    const auto* op = node.as<Slice>();
    if (op == nullptr || op->step != 1) return std::nullopt;
    const Value x = node.inputs[0];
    if (x.count() == 0 || x.size(op->axis) == 1) return std::nullopt;  // Any axis could pass for that one.
    Value work = x;
    while (facts(work).uses == 1 && (work.as<Reshape>() != nullptr || work.as<Transpose>() != nullptr))
      work = work.input(0);
    if (facts(work).uses != 1 || work.depends() != Depends::data || work.producer() == nullptr ||
        work.producer()->has_effects() || moves_elements(*work.producer()) ||
        channel_axis(work) != work.rank() - 1) {
      return std::nullopt;
    }
    const Cut cut =
        AxisCut{op->axis, {1, x.size(op->axis), 1, op->start, node.outputs[0].size(op->axis)}}.in(x.shape());
    // The slice moves up, past whatever binds or checks its bounds.
    const bool is_safe = cut.start.known_at_entry() && cut.count.known_at_entry() &&
                         cut.extent.known_at_entry() &&
                         module_.assume(both(both(less_equal(0, cut.start), less_equal(0, cut.count)),
                                             less_equal(cut.start + cut.count, cut.extent)));
    return is_safe ? std::optional(cut) : std::nullopt;
  }

  void look_back(const Graph& graph) {
    for (const Value output : graph.outputs) want(output, graph);
    for (const Node* node : graph.nodes | std::views::reverse) {
      for (const Graph& nested : node->graphs) look_back(nested);
      if (const auto cut = cut_of(*node)) {
        want(node->inputs[0], graph, cut);
      } else if (node->has_effects() || !pass_on(*node, graph)) {
        for (const Value input : node->inputs) {
          if (input) want(input, graph);
        }
      }
    }
  }

  /// Hands the cut of a node's result on to its inputs, if it has one and can.
  bool pass_on(const Node& node, const Graph& graph) {
    const Value result = node.outputs[0];
    Facts& own = facts(result);
    if (own.is_whole || !own.cut || result.depends() == Depends::nothing) return false;
    const auto place = AxisCut::of(result.shape(), *own.cut);
    if (!place) return false;
    std::optional<InputAxes> axes;
    if (node.as<Reshape>() == nullptr) {
      axes = axes_along(node, place->axis);
    } else if (const auto before = AxisCut::of(node.inputs[0].shape(), *own.cut)) {
      axes = InputAxes{before->axis};
    }
    if (!axes) return false;
    own.place = place;
    own.input_axes = *std::move(axes);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const auto cut = input_cut(node, i);
      if (node.inputs[i])
        want(node.inputs[i], graph, cut ? std::optional(cut->in(node.inputs[i].shape())) : std::nullopt);
    }
    is_worthwhile_ = is_worthwhile_ || !node.is_view();
    return true;
  }

  std::optional<AxisCut> input_cut(const Node& node, std::size_t input) {
    const Facts& own = facts(node.outputs[0]);
    if (!own.input_axes[input]) return std::nullopt;
    return node.as<Reshape>() != nullptr ? AxisCut::of(node.inputs[0].shape(), own.cut.value())
                                         : AxisCut{*own.input_axes[input], own.place.value().cut};
  }

  void rebuild(Graph& graph) {
    const std::vector<Node*> nodes = std::exchange(graph.nodes, {});
    const Module::Scope scope(module_, graph);
    for (Node* node : nodes) {
      for (Graph& nested : node->graphs) rebuild(nested);
      module_.origins = node->origins;
      if (!node->has_effects() && facts(node->outputs[0]).place) {
        facts(node->outputs[0]).part = part_of(*node);
        continue;
      }
      if (const Value part = node->as<Slice>() != nullptr ? facts(node->inputs[0]).part : Value()) {
        node->operation = Reshape{};
        node->inputs[0] = part;
      }
      graph.nodes.push_back(node);
    }
  }

  Value part_of(const Node& node) {
    Values inputs = node.inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (const auto cut = input_cut(node, i))
        inputs[i] = facts(inputs[i]).part ? facts(inputs[i]).part : cut->from(inputs[i]);
    }
    const Value whole = node.outputs[0];
    return module_.emit(node.operation, std::move(inputs), whole.type(),
                        facts(whole).place.value().left_of(whole.shape()));
  }

  Module& module_;
  std::vector<Facts> facts_;
  bool is_worthwhile_ = false;
};

}  // namespace

void push_slices_up(Module& module) { Cutter(module).run(); }

void keep_last_position(Module& module, std::size_t output) {
  Value& rows = module.graph().outputs.at(output);
  const Module::Scope scope(module, module.graph());
  if (rows.producer() != nullptr) module.origins = rows.producer()->origins;
  const int axis = rows.rank() - 2;
  const Dim count = module.assume(less(0, rows.size(axis))) ? 1 : min(rows.size(axis), 1);
  rows = slice(rows, axis, rows.size(axis) - count, count);
}

}  // namespace supple::passes
