// Tokens that attention masks out are left out of all work along rows.
//
// Nothing is assumed of a mask's values. Each run works out which tokens something could see, from the masks
// and from whatever else uses the rows, and those get the results that they would have had.

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/error.hpp"
#include "math/kernels.hpp"
#include "passes/passes.hpp"
#include "passes/queries.hpp"
#include "passes/tokens.hpp"
#include "passes/visibility.hpp"

namespace supple::passes {
namespace {

using namespace ir;

constexpr int absent = TokenAxes::absent;

void refuse_if(bool was_asked_for) {
  require<UnsupportedError>(
      !was_asked_for,
      "skip_padding needs a model whose tokens attend to each other under a mask that comes from its inputs");
}

bool is_heavy(const Node& node) {
  return node.as<MatMul>() != nullptr || node.as<QuantizedProduct>() != nullptr ||
         node.as<Attention>() != nullptr || node.as<Normalize>() != nullptr || node.as<Softmax>() != nullptr;
}

/// The axis of this size that has so many elements before it.
int find_axis(const Shape& shape, Dim before, Dim size) {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == size && count_before(shape, axis) == before) return axis;
  }
  return absent;
}

class Packer {
 public:
  Packer(Module& module, Dim batch, Dim positions, Padding padding, bool has_ragged_kernel)
      : module_(module),
        graph_(module.graph()),
        batch_(batch),
        positions_(positions),
        is_zeroed_(padding == Padding::zeroed),
        has_ragged_kernel_(has_ragged_kernel),
        facts_(module.value_count()) {}

  void run() {
    find_light_values();
    // Other effects could bind what the bookkeeping needs, which comes first.
    const bool can_pack = std::ranges::all_of(graph_.nodes, [](const Node* node) {
      return !node->has_effects() || node->as<Require>() != nullptr;
    });
    if (can_pack) look_back();
    const bool is_worthwhile = can_pack && look_forward();
    const Visibility visibility = find_visibility();
    if (!visibility.has_masks()) return refuse_if(is_zeroed_);
    std::vector<bool> zeroed;
    for (const Value output : graph_.outputs) {
      // A fixed length may be the size of some other axis by chance.
      zeroed.push_back(is_zeroed_ && has_tokens_first(output) &&
                       (facts(output).is_packed || !positions_.is_constant()));
    }
    if (is_worthwhile) rebuild(visibility);
    if (is_zeroed_) zero_outputs(visibility, zeroed);
  }

 private:
  struct Facts {
    bool is_light = true;   ///< It can be had before any heavy work.
    bool is_whole = false;  ///< Some user needs more than the kept tokens.
    std::optional<TokenAxes> axes;
    std::vector<std::optional<TokenAxes>> input_axes;  ///< Set if its node can work on the kept tokens alone.
    bool is_packed = false;
    Value packed;
    Value unpacked;
  };

  Facts& facts(Value value) { return facts_[value.id()]; }
  TokenAxes axes_at(int batch, int position) const { return {batch_ == 1 ? absent : batch, position}; }
  bool has_tokens_first(Value x) const {
    return !x.opaque() && x.rank() >= 2 && x.size(0) == batch_ && x.size(1) == positions_;
  }

  bool has_known_mask(const Node& node) {
    return is_masked(node) && node.inputs[1].size(0) == batch_ && node.inputs[1].size(2) == positions_ &&
           std::ranges::all_of(masks_of(node), [&](Value mask) { return facts(mask).is_light; });
  }

  void find_light_values() {
    for (const Node* node : graph_.nodes) {
      const bool is_light =
          !is_heavy(*node) && node->as<Conv>() == nullptr &&
          std::ranges::all_of(node->inputs, [&](Value x) { return !x || facts(x).is_light; });
      for (const Value output : node->outputs) facts(output).is_light = is_light;
    }
  }

  // Backwards: which values are needed only for the kept tokens.

  void want(Value value, const std::optional<TokenAxes>& axes = std::nullopt) {
    if (!value) return;
    Facts& known = facts(value);
    known.is_whole = known.is_whole || !axes || (known.axes && known.axes != axes);
    known.axes = axes;
  }

  void look_back() {
    for (const Value output : graph_.outputs)
      want(output, is_zeroed_ && has_tokens_first(output) ? std::optional(axes_at(0, 1)) : std::nullopt);
    for (const Node* node : graph_.nodes | std::views::reverse) {
      if (node->has_effects()) continue;
      Facts& own = facts(node->outputs[0]);
      if (own.axes && !own.is_whole) own.input_axes = follow(*node, *own.axes);
      std::vector axes = own.input_axes;
      if (axes.empty()) axes = look_at_user(*node);
      for (std::size_t i = 0; i < axes.size(); ++i)
        want(node->inputs[i], has_every_token(axes[i]) ? axes[i] : std::nullopt);
    }
  }

  bool has_every_token(const std::optional<TokenAxes>& axes) const {
    return axes && axes->position != absent && (axes->batch != absent || batch_ == 1);
  }

  /// Where each input has the tokens of the result; empty if the node mixes them. An input that broadcasts
  /// along one of the two axes lacks it.
  std::vector<std::optional<TokenAxes>> follow(const Node& node, TokenAxes axes) {
    std::vector<std::optional<TokenAxes>> inputs(node.inputs.size());
    if (node.as<Reshape>() != nullptr) {
      inputs[0] = before_reshape(node.outputs[0].shape(), axes, node.inputs[0].shape());
      return inputs[0] ? inputs : decltype(inputs)();
    }
    if (node.as<Attention>() != nullptr) {
      if (axes != axes_at(0, 2) || !has_known_mask(node)) return {};
      std::fill_n(inputs.begin(), 3, axes);
      return inputs;
    }
    const auto along = [&](int axis) -> std::optional<InputAxes> {
      if (axis == absent) return InputAxes(inputs.size());
      const int moved = node.as<Slice>() != nullptr    ? node.as<Slice>()->axis
                        : node.as<Concat>() != nullptr ? node.as<Concat>()->axis
                                                       : axis;
      return moved != axis ? InputAxes(inputs.size(), axis) : axes_along(node, axis);
    };
    const auto batches = along(axes.batch);
    const auto positions = along(axes.position);
    if (!batches || !positions || (node.as<MatMul>() != nullptr && node.inputs[1].rank() != 2)) return {};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if ((*batches)[i] || (*positions)[i])
        inputs[i] = {(*batches)[i].value_or(absent), (*positions)[i].value_or(absent)};
    }
    return inputs[0] && has_every_token(inputs[0]) && inputs[0]->batch > inputs[0]->position
               ? decltype(inputs)()
               : inputs;
  }

  std::optional<TokenAxes> before_reshape(const Shape& after, TokenAxes axes, const Shape& before) const {
    const Dim outer = count_before(after, std::max(axes.batch, 0));
    const Dim leading = axes.batch == axes.position ? outer * batch_ : count_before(after, axes.position);
    const int position = find_axis(before, leading, positions_);
    if (axes.batch == absent)
      return position != absent ? std::optional(TokenAxes{absent, position}) : std::nullopt;
    if (const int batch = find_axis(before, outer, batch_); batch != absent && position != absent)
      return TokenAxes{batch, position};
    const int both = leading == outer * batch_ ? find_axis(before, outer, batch_ * positions_) : absent;
    return both != absent ? std::optional(TokenAxes{both, both}) : std::nullopt;
  }

  /// For a node that runs on the whole batch: the inputs of which it needs only some tokens, which must then
  /// be kept.
  std::vector<std::optional<TokenAxes>> look_at_user(const Node& node) {
    std::vector<std::optional<TokenAxes>> inputs(node.inputs.size());
    const Value result = node.outputs[0];
    if (has_known_mask(node)) {
      inputs[1] = inputs[2] = axes_at(0, 2);
    } else if (const auto* op = node.as<Slice>()) {
      const Value x = node.inputs[0];
      if (op->axis > 0 && x.size(0) == batch_ && x.size(op->axis) == positions_ &&
          result.size(op->axis) == 1) {
        inputs[0] = axes_at(0, op->axis);
        picks_.emplace_back(x, op->start);
      }
    } else if (formula_of(result) == math::Formula::Mul && has_tokens_first(result)) {
      for (const int side : {0, 1}) {
        const Value x = node.inputs[side];
        const Value weight = node.inputs[1 - side];
        if (facts(x).is_light || !facts(weight).is_light || x.shape() != result.shape() ||
            weight.rank() != x.rank() || !has_tokens_first(weight))
          continue;
        inputs[side] = axes_at(0, 1);
        weighings_.emplace_back(x, weight);
      }
    }
    return inputs;
  }

  // Forwards: light work stays as it is, until it meets something packed.

  /// Returns whether whole layers are packed: less would not repay the moves.
  bool look_forward() {
    bool packs_product = false;
    bool packs_attention = false;
    for (const Node* node : graph_.nodes) {
      if (node->has_effects() || facts(node->outputs[0]).input_axes.empty()) continue;
      facts(node->outputs[0]).is_packed = is_heavy(*node) || std::ranges::any_of(node->inputs, [&](Value x) {
                                            return x && facts(x).is_packed;
                                          });
      packs_product =
          packs_product || node->as<MatMul>() != nullptr || node->as<QuantizedProduct>() != nullptr;
      packs_attention = packs_attention || node->as<Attention>() != nullptr;
    }
    return packs_product && packs_attention;
  }

  Visibility find_visibility() {
    Visibility visibility(batch_, positions_, is_zeroed_);
    for (const Node* node : graph_.nodes) {
      if (has_known_mask(*node)) visibility.add_attention(*node, facts(node->outputs[0]).is_packed);
    }
    for (const auto& [x, position] : picks_) {
      if (facts(x).is_packed) visibility.add_position(position);
    }
    for (const auto& [x, weight] : weighings_) {
      if (facts(x).is_packed) visibility.add_weight(weight);
    }
    return visibility;
  }

  void rebuild(const Visibility& visibility) {
    std::vector<bool> comes_first(facts_.size());
    for (const Value source : visibility.sources()) comes_first[source.id()] = true;
    const auto is_first = [&](const Node* node) {
      return node->has_effects() || comes_first[node->outputs[0].id()];
    };
    for (const Node* node : graph_.nodes | std::views::reverse) {
      for (const Value input : node->inputs) {
        if (input && is_first(node)) comes_first[input.id()] = true;
      }
    }
    const auto others = std::ranges::stable_partition(graph_.nodes, is_first);
    const std::vector<Node*> rest(others.begin(), others.end());
    graph_.nodes.erase(others.begin(), others.end());

    const Module::Scope scope(module_, graph_);
    packing_.emplace(visibility.kept(module_));
    for (Node* node : rest) {
      module_.origins = node->origins;
      if (facts(node->outputs[0]).is_packed) {
        facts(node->outputs[0]).packed = packed_node(*node);
        continue;
      }
      for (Value& input : node->inputs) input = unpacked(input);
      graph_.nodes.push_back(node);
    }
    for (Value& output : graph_.outputs) {
      if (facts(output).is_packed) module_.origins = output.producer()->origins;
      output = unpacked(output);
    }
  }

  void zero_outputs(const Visibility& visibility, const std::vector<bool>& zeroed) {
    const Module::Scope scope(module_, graph_);
    const Value real = visibility.unmasked(module_);
    for (std::size_t i = 0; Value & output : graph_.outputs) {
      if (!zeroed[i++]) continue;
      Shape shape = real.shape();
      shape.resize(output.rank(), 1);
      output = where(reshaped(real, std::move(shape)), output, 0);
    }
  }

  Value unpacked(Value x) {
    if (!x || !facts(x).is_packed) return x;
    Facts& known = facts(x);
    if (!known.unpacked) known.unpacked = packing_->unpack(known.packed, *known.axes, x.shape());
    return known.unpacked;
  }

  Value packed_node(const Node& node) {
    const Value result = node.outputs[0];
    const Facts& own = facts(result);
    Operation operation = node.operation;
    Values inputs = node.inputs;
    auto* attention = std::get_if<Attention>(&operation);
    if (attention != nullptr && !has_ragged_kernel_) {
      for (Value& input : inputs) input = unpacked(input);
      return packing_->pack(module_.emit(operation, inputs, result.type(), result.shape()), *own.axes);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Value& x = inputs[i];
      if (!own.input_axes[i]) {
        if (attention != nullptr) x = packing_->closed_up(x);
      } else if (facts(x).is_packed) {
        x = facts(x).packed;
      } else if (has_every_token(own.input_axes[i])) {
        x = packing_->pack(x, *own.input_axes[i]);
      } else {
        Shape shape(result.rank() - x.rank(), 1);
        shape.insert(shape.end(), x.shape().begin(), x.shape().end());
        x = packing_->pack(reshaped(x, std::move(shape)), *own.axes);
      }
    }
    if (attention != nullptr) {
      attention->longest = positions_;
      inputs.insert(inputs.begin() + 3, packing_->starts());
    }
    return module_.emit(std::move(operation), std::move(inputs), result.type(),
                        packing_->packed_shape(result.shape(), *own.axes));
  }

  Module& module_;
  Graph& graph_;
  Dim batch_;
  Dim positions_;
  bool is_zeroed_;
  bool has_ragged_kernel_;
  std::vector<Facts> facts_;
  std::vector<std::pair<Value, Dim>> picks_;        // A value, and the one position of it that is used.
  std::vector<std::pair<Value, Value>> weighings_;  // A value, and what it is multiplied by.
  std::optional<Packing> packing_;
};

}  // namespace

void skip_padding(Module& module, Padding padding, const HasKernel& has_kernel) {
  if (padding == Padding::computed) return;
  const auto is_padded_batch = [](const Node* node) {
    return is_masked(*node) && node->inputs[0].size(2) == node->inputs[1].size(2) &&
           node->inputs[1].size(2) != 1 &&
           std::ranges::contains(masks_of(*node), Depends::data, &Value::depends);
  };
  const std::vector<Node*>& nodes = module.graph().nodes;
  const auto found = std::ranges::find_if(nodes, is_padded_batch);
  if (found == nodes.end()) return refuse_if(padding == Padding::zeroed);
  const Dim batch = (*found)->inputs[1].size(0);
  const Dim positions = (*found)->inputs[1].size(2);
  push_slices_up(module);  // No slice could pass through the packing.
  remove_dead_code(module);
  Packer(module, batch, positions, padding, has_kernel && has_kernel(math::RaggedAttention::name)).run();
}

}  // namespace supple::passes
