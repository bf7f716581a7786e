#include "onnx/expand.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/interruption.hpp"

namespace supple::onnx {
namespace {

using ir::Value;
using ir::Values;

// Equal constants up to this size become one weight, so that repeated work on them is found.
constexpr int64_t interned_bytes = 256;
constexpr int max_restarts = 4;

class Expander {
 public:
  Expander(const SourceModel& model, const Part& part, bool has_examples, ir::Module& module)
      : model_(model),
        part_(part),
        has_examples_(has_examples),
        module_(module),
        values_(model.value_count) {}

  Values run() {
    for (std::size_t i = 0; i < part_.inputs.size(); ++i)
      values_[part_.inputs[i]] = module_.graph().inputs[i];
    return expand(part_.schedule, part_.position, part_.inputs);
  }

 private:
  /// A blocking operator that has started, and whose outputs nothing has used yet.
  struct Pending {
    const SourceNode* node;
    std::function<Values()> finish;
  };
  using Pendings = std::vector<Pending>;

  /// Within one graph, puts what barriers hand on in the place of the values that went in.
  class Barriers {
   public:
    explicit Barriers(Expander& expander) : expander_(expander) {}
    Barriers(const Barriers&) = delete;
    Barriers& operator=(const Barriers&) = delete;
    ~Barriers() {
      for (const auto& [id, value] : replaced_) expander_.values_[id] = value;
    }

    void add(const ValueIds& live) {
      ir::Node& node = expander_.module_.emit(ir::Barrier{}, {});
      for (const ValueId id : live) {
        Value& value = expander_.values_[id];
        if (!value || value.opaque() || !is_float(value.type())) continue;
        replaced_.emplace(id, value);
        node.inputs.push_back(value);
        value = expander_.module_.add_value(&node, value.type(), value.shape());
      }
    }

   private:
    Expander& expander_;
    std::map<ValueId, Value> replaced_;
  };

  /// `live` starts with all that the nodes from `first` on use from before.
  Values expand(const std::shared_ptr<const Schedule>& schedule, std::size_t first, ValueIds live) {
    Pendings pending;
    Barriers barriers(*this);
    const auto settle_at = [&](std::size_t position) {
      finish(pending, [](const SourceNode&) { return true; });
      std::erase_if(live, [&](ValueId id) { return !schedule->is_live(id, position); });
    };
    // Without this, the work at the start of a loop's body could be hoisted past the barriers of earlier
    // trips.
    if (schedule->has_barrier && schedule != part_.schedule) barriers.add(live);

    for (std::size_t position = first; position < schedule->nodes.size(); ++position) {
      Interruptible::check_in();
      const SourceNode& node = *schedule->nodes[position];
      if (node.effect == ops::Effect::barrier) {
        settle_at(position);
        barriers.add(live);
      }
      finish(pending, [&](const SourceNode& earlier) { return feeds(earlier, node); });
      const std::size_t mark = module_.mark();
      try {
        expand(node, pending);
      } catch (const ir::Undecided&) {
        if (has_examples_ && schedule == part_.schedule && position == part_.position) {
          fail<UnsupportedError>("{}: its output's rank cannot be told from its inputs", node.label);
        }
        module_.roll_back(mark);
        settle_at(position);
        module_.origins = {node.label};
        return resume({.schedule = schedule, .position = position, .taps = part_.taps}, live);
      } catch (const Error&) {
        rethrow_within(node.label);
      }
      std::ranges::remove_copy(node.outputs, std::back_inserter(live), absent);
    }
    settle_at(schedule->nodes.size());
    return lookup(schedule->outputs);
  }

  void expand(const SourceNode& node, Pendings& pending) {
    module_.origins = {node.label};
    const auto expand_body = [&](const ops::Body& body, const Values& inputs) {
      const auto& graph = static_cast<const SourceGraph&>(body);
      for (std::size_t i = 0; i < inputs.size(); ++i) values_[graph.inputs[i]] = inputs[i];
      const auto schedule = std::make_shared<const Schedule>(graph, graph.outputs);
      Values outputs = expand(schedule, 0, schedule->needs);
      module_.origins = {node.label};
      return outputs;
    };
    const ops::Call call{module_, lookup(node.inputs), expand_body};
    if (std::ranges::any_of(call.inputs, [](Value input) { return input && input.opaque(); }))
      throw ir::Undecided{};
    for (const Value input : call.inputs) {
      if (input && is_container(input.type()) && !node.takes_containers)
        fail<ModelError>("it takes tensors, not a {}", input.type());
    }
    const Values results = node.expand(call);
    call.finish ? pending.push_back({&node, call.finish}) : define(node, results);
  }

  void define(const SourceNode& node, const Values& results) {
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == absent) continue;
      require<ModelError>(i < results.size() && results[i], "it has no output {}", i);
      values_[node.outputs[i]] = results[i];
    }
    for (const auto& tap : part_.taps) {
      auto observer = tap(node);
      if (!observer) continue;
      Values values = lookup(node.inputs);
      std::ranges::copy(lookup(node.outputs), std::back_inserter(values));
      module_.emit(ir::Custom{std::move(observer)}, std::move(values));
    }
  }

  static bool feeds(const SourceNode& earlier, const SourceNode& node) {
    return std::ranges::find_first_of(node.inputs, earlier.outputs) != node.inputs.end() ||
           std::ranges::find_first_of(node.captures, earlier.outputs) != node.captures.end();
  }

  template <class IsDue>
  void finish(Pendings& pending, const IsDue& is_due) {
    std::erase_if(pending, [&](const Pending& started) {
      if (!is_due(*started.node)) return false;
      module_.origins = {started.node->label};
      define(*started.node, started.finish());
      return true;
    });
  }

  Values lookup(const ValueIds& ids) {
    Values values;
    for (const ValueId id : ids)
      values.push_back(id == absent ? Value() : values_[id] ? values_[id] : constant(id));
    return values;
  }

  /// A constant is added at each use, so that it is always in scope.
  Value constant(ValueId id) {
    const StoredTensor& stored = model_.constants.at(id);
    if (stored.weight->size_in_bytes() <= interned_bytes) return ir::constant(module_, stored.to_tensor());
    return module_.emit(ir::Constant{stored.weight}, {}, stored.type,
                        {stored.shape.begin(), stored.shape.end()});
  }

  Values resume(Part rest, const ValueIds& live) {
    Values inputs;
    for (const ValueId id : live) {
      const Value value = values_[id];
      if (!value) continue;  // A constant.
      inputs.push_back(value);
      rest.inputs.push_back(id);
      TensorInfo& info = rest.input_infos.emplace_back();
      if (value.opaque()) continue;
      info.shape.emplace();
      for (const ir::Dim size : value.shape()) info.shape->push_back({size.constant()});
    }
    const bool must_run = rest.position < rest.schedule->effects_end || !rest.taps.empty();
    const std::size_t output_count = rest.schedule->outputs.size();
    ir::Node& node = module_.emit(ir::Resume{std::move(rest), must_run}, std::move(inputs));
    for (std::size_t i = 0; i < output_count; ++i) module_.add_opaque(&node);
    return node.outputs;
  }

  const SourceModel& model_;
  const Part& part_;
  bool has_examples_;
  ir::Module& module_;
  Values values_;  // By their ids.
};

void add_parameters(const Part& part, std::span<const Tensor> examples, ir::Module& module) {
  std::map<std::string, ir::Dim> named;
  for (std::size_t i = 0; i < part.inputs.size(); ++i) {
    const TensorInfo& info = part.input_infos[i];
    const Tensor example = examples.empty() ? Tensor() : examples[i];
    const auto declared = info.shape ? *info.shape : std::vector<Dimension>(example.shape().size());
    ir::Shape sizes;
    for (const auto& [fixed, name] : declared) {
      if (fixed) {
        sizes.emplace_back(*fixed);
        continue;
      }
      const auto size = example ? std::optional(example.shape()[sizes.size()]) : std::nullopt;
      const std::string shown = named.contains(name) ? "" : escape(name);
      sizes.push_back(module.symbols().add_entry(shown, {0, max_size}, size));
      named.emplace(name, sizes.back());
    }
    module.add_parameter(example ? example.type() : info.dtype.value(), sizes, example);
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      const std::string& name = declared[axis].name;
      if (!declared[axis].size && !name.empty() && name != "?")
        module.assume(equal(sizes[axis], named[name]));
    }
  }
}

}  // namespace

void expand(const SourceModel& model, const Part& part, std::span<const Tensor> examples,
            ir::Module& module) {
  add_parameters(part, examples, module);
  for (int attempt = 0; attempt == 0 || (module.has_learnt() && attempt <= max_restarts); ++attempt) {
    module.start();
    Values outputs = Expander(model, part, !examples.empty() || part.inputs.empty(), module).run();
    module.graph().outputs = std::move(outputs);
  }
}

}  // namespace supple::onnx
