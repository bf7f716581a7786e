#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "onnx/declarations.hpp"
#include "onnx/functions.hpp"
#include "onnx/old_opsets.hpp"
#include "onnx/order.hpp"
#include "onnx/source.hpp"

namespace supple::onnx {
namespace {

using AttributeList = std::vector<std::pair<std::string_view, const AttributeProto*>>;

/// What names mean in one graph, or in one call of a function.
struct Scope {
  const Scope* outer = nullptr;
  const Opsets* opsets = nullptr;
  const AttributeList* arguments = nullptr;  // Of the function that this lies in.
  int depth = 0;
  const GraphProto* graph = nullptr;
  std::unordered_map<std::string_view, ValueId> values;

  ValueId find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->values.find(name); found != scope->values.end()) return found->second;
    }
    fail<ModelError>("the value {} is undefined", quote(name));
  }
};

std::string operator_name(const NodeProto& node) {
  return node.domain.empty() ? escape(node.op_type) : escape(node.domain) + "::" + escape(node.op_type);
}

std::string_view name_of(const NodeProto& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
}

std::string label_of(const NodeProto& node) { return operator_name(node) + " " + quote(name_of(node)); }

/// Of the domains, other than the default one, whose operators Supple knows by version.
std::optional<int> newest_version(std::string_view domain) {
  if (domain == "ai.onnx.ml") return 5;
  return domain == "ai.supple" || domain.starts_with("ai.onnx.preview") ? std::optional(1) : std::nullopt;
}

std::optional<DataType> declared_type(const Scope& scope, std::string_view name) {
  if (scope.graph == nullptr) return std::nullopt;
  const auto found = scope.graph->declared_types.find(name);
  return found != scope.graph->declared_types.end() ? known_type(found->second) : std::nullopt;
}

/// A node's attributes, with references to those of the enclosing function followed.
AttributeList attributes_of(const NodeProto& node, const Scope& scope) {
  AttributeList list;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      list.emplace_back(attribute.name, &attribute);
    } else if (scope.arguments != nullptr) {
      const auto given =
          std::ranges::find(*scope.arguments, attribute.reference, &AttributeList::value_type::first);
      if (given != scope.arguments->end()) list.emplace_back(attribute.name, given->second);
    }
  }
  return list;
}

class Importer {
 public:
  Importer(const ModelProto& proto, TensorReader& tensors, const ops::Registry& operators)
      : proto_(proto), tensors_(tensors), operators_(operators), functions_(proto) {}

  SourceModel run() {
    import_graph(proto_.graph, Scope{.opsets = &proto_.opsets, .depth = -1});
    for (const ValueInfoProto& input : proto_.graph.inputs) {
      model_.inputs.push_back(describe(input, "input"));
      if (input.type == 0 && input.other_kind == nullptr)
        fail<ModelError>("input {} has no type", quote(input.name));
    }
    for (const ValueInfoProto& output : proto_.graph.outputs)
      model_.outputs.push_back(describe(output, "output"));
    for (const auto& [key, value] : proto_.metadata) model_.metadata.emplace(key, value);
    for (const auto& [id, cause] : unreadable_) {
      if (used_[id]) gaps_.insert("initializers: " + cause);
    }
    if (!gaps_.empty()) {
      std::string list;
      for (const std::string& gap : gaps_) list += "\n  " + gap;
      fail<UnsupportedError>("the model needs what Supple lacks:{}", list);
    }
    for (const ValueId input : model_.graphs[0].inputs) used_[input] = true;
    std::erase_if(model_.constants, [&](const auto& entry) { return !used_[entry.first]; });
    return std::move(model_);
  }

 private:
  /// Does `work`, and if that needs something unsupported, notes it and goes on.
  template <class Work, class Where>
  void noting_gaps(const Work& work, const Where& where) {
    try {
      work();
    } catch (const UnsupportedError& error) {
      gaps_.insert(fmt::format("{}: {}", where(), error.what()));
    }
  }

  TensorInfo describe(const ValueInfoProto& proto, const char* role) {
    TensorInfo info;
    noting_gaps([&] { info = onnx::describe(proto); },
                [&] { return fmt::format("{} {}", role, quote(proto.name)); });
    return info;
  }

  ValueId define(Scope& scope, std::string_view name) {
    if (name.empty()) return absent;
    bind(scope, name, model_.value_count);
    used_.push_back(false);
    return model_.value_count++;
  }

  static void bind(Scope& scope, std::string_view name, ValueId id) {
    if (!scope.values.emplace(name, id).second)
      fail<ModelError>("the value {} is defined twice", quote(name));
  }

  ValueId use(const Scope& scope, std::string_view name) {
    const ValueId id = name.empty() ? absent : scope.find(name);
    if (id != absent) used_[id] = true;
    return id;
  }

  SourceGraph& import_graph(const GraphProto& proto, const Scope& outer) {
    Scope scope{&outer, outer.opsets, outer.arguments, outer.depth + 1, &proto};
    SourceGraph& graph = model_.graphs.emplace_back();
    for (const ValueInfoProto& input : proto.inputs) {
      require<ModelError>(!input.name.empty(), "an input has no name");
      graph.inputs.push_back(define(scope, input.name));
    }
    for (const TensorProto& initializer : proto.initializers) {
      const auto input = scope.values.find(initializer.name);
      const ValueId id = input != scope.values.end() ? input->second : define(scope, initializer.name);
      if (id == absent) continue;
      try {
        (model_.constants[id] = tensors_.read(initializer)).name = initializer.name;
      } catch (const UnsupportedError& error) {
        unreadable_.emplace_back(id, error.what());
      }
    }
    import_nodes(sort_nodes(proto.nodes), scope, graph);
    for (const ValueInfoProto& output : proto.outputs) {
      graph.outputs.push_back(use(scope, output.name));
      require<ModelError>(graph.outputs.back() != absent, "an output of a graph is missing");
      graph.declared_outputs.push_back(declaration_of(output));
    }
    // Old files list a nested graph's initializers after its real inputs.
    while (scope.depth > 0 && !graph.inputs.empty() && model_.constants.contains(graph.inputs.back()))
      graph.inputs.pop_back();
    for (std::size_t i = 0; i < graph.inputs.size(); ++i)
      graph.declared_inputs.push_back(declaration_of(proto.inputs[i]));
    return graph;
  }

  void import_nodes(const std::vector<const NodeProto*>& nodes, Scope& scope, SourceGraph& graph) {
    require<ModelError>(scope.depth <= max_depth, "graphs and functions are nested more than {} deep",
                        max_depth);
    for (const NodeProto* node : nodes) {
      require<ModelError>(++model_.node_count <= max_nodes, "the model has more than {} nodes", max_nodes);
      try {
        const FunctionProto* function = functions_.find(*node);
        if (function != nullptr && !operators_.extends(operator_name(*node))) {
          inline_call(*node, *function, scope, graph);
        } else {
          import_node(*node, scope, graph);
        }
      } catch (const ModelError&) {
        rethrow_within(label_of(*node));
      }
    }
  }

  void inline_call(const NodeProto& call, const FunctionProto& function, Scope& scope, SourceGraph& graph) {
    require<ModelError>(
        call.inputs.size() <= function.inputs.size() && call.outputs.size() <= function.outputs.size(),
        "the function has only {} inputs and {} outputs", function.inputs.size(), function.outputs.size());
    AttributeList arguments = attributes_of(call, scope);
    for (const AttributeProto& fallback : function.defaults) arguments.emplace_back(fallback.name, &fallback);
    Opsets opsets = function.opsets;
    opsets.insert(scope.opsets->begin(), scope.opsets->end());
    Scope inner{nullptr, &opsets, &arguments, scope.depth + 1};
    for (std::size_t i = 0; i < function.inputs.size(); ++i) {
      bind(inner, function.inputs[i], i < call.inputs.size() ? use(scope, call.inputs[i]) : absent);
    }
    import_nodes(sort_nodes(function.nodes), inner, graph);
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      if (!call.outputs[i].empty()) bind(scope, call.outputs[i], use(inner, function.outputs[i]));
    }
  }

  void import_node(const NodeProto& proto, Scope& scope, SourceGraph& graph) {
    const auto opset = scope.opsets->find(proto.domain);
    if (opset == scope.opsets->end()) fail<ModelError>("the model imports no opset for its domain");
    SourceNode node;
    for (const std::string_view name : proto.inputs) node.inputs.push_back(use(scope, name));

    std::optional<StoredTensor> constant;
    noting_gaps(
        [&] {
          if (proto.domain.empty() && (opset->second < 1 || opset->second > ops::newest_opset)) {
            gaps_.insert(fmt::format("opset {}: only 1 to {} load", opset->second, ops::newest_opset));
          } else if (const auto newest = newest_version(proto.domain);
                     newest && (opset->second < 1 || opset->second > *newest)) {
            fail<UnsupportedError>("its domain has only version {}{}", *newest > 1 ? "1 to " : "", *newest);
          } else if (proto.domain.empty() && proto.op_type == "Constant") {
            constant = read_constant(proto, scope);
          } else {
            parse_operator(proto, scope, static_cast<int>(opset->second), node);
          }
        },
        [&] { return fmt::format("{} (opset {})", operator_name(proto), opset->second); });

    for (const std::string_view name : proto.outputs) node.outputs.push_back(define(scope, name));
    if (constant) {
      (model_.constants[node.outputs[0]] = *std::move(constant)).name = proto.outputs[0];
    } else {
      node.name = name_of(proto);
      node.op_type = proto.op_type;
      node.label = label_of(proto);
      graph.nodes.push_back(std::move(node));
    }
  }

  void parse_operator(const NodeProto& proto, const Scope& scope, int opset, SourceNode& node) {
    std::vector<bool> named;
    for (const std::string_view name : proto.outputs) named.push_back(!name.empty());
    ops::Attributes attributes(opset, static_cast<int>(node.inputs.size()), named,
                               [&] { return describe(proto, scope, opset); });
    const ValueId first_local = model_.value_count;
    const std::size_t first_graph = model_.graphs.size();
    for (const auto& [name, attribute] : attributes_of(proto, scope)) {
      // An optional takes its type from what it is given.
      if (attribute->kind == AttributeProto::type && operator_name(proto) == "Optional") continue;
      attributes.add(std::string(name), convert(name, *attribute, scope));
    }
    if (operator_name(proto) == "ai.onnx.preview.training::Gradient")
      attributes.add("function", &import_differentiated(attributes, scope));
    for (std::size_t i = first_graph; i < model_.graphs.size(); ++i)
      absorb(model_.graphs[i], first_local, node);

    const auto parse = [&](const ops::Operator* op) {
      require<UnsupportedError>(op != nullptr && opset >= op->signature.since, "no such operator");
      if (proto.domain.empty() && opset < ops::oldest_opset && op->signature.since > 0)
        admit_old_node(proto.op_type, attributes);
      check_signature(op->signature, node.inputs, attributes.output_count());
      node.expand = op->parse(attributes);
      node.effect = std::max(node.effect, op->signature.effect);
      node.takes_containers = op->signature.containers;
      std::string unread;
      for (const std::string& name : attributes.unread())
        unread += (unread.empty() ? "" : ", ") + quote(name);
      require<UnsupportedError>(unread.empty(), "attribute {}", unread);
    };
    try {
      parse(operators_.find(operator_name(proto)));
    } catch (const UnsupportedError&) {
      const auto other = operators_.fallback ? operators_.fallback(attributes.describe()) : std::nullopt;
      if (!other) throw;
      parse(&*other);
    }
  }

  /// A Gradient names its function by values of the graph around it. This is a copy of that part.
  const SourceGraph& import_differentiated(ops::Attributes& attributes, const Scope& outer) {
    require<UnsupportedError>(outer.graph != nullptr, "a gradient inside a function");
    auto inputs = attributes.get<std::vector<std::string>>("xs");
    const auto others = attributes.find<std::vector<std::string>>("zs");
    if (others) inputs.insert(inputs.end(), others->begin(), others->end());
    const auto output = attributes.get<std::string>("y");
    require<ModelError>(!output.empty() && !std::ranges::contains(inputs, ""),
                        "xs, zs and y must name values");

    Scope scope{&outer, outer.opsets, outer.arguments, outer.depth + 1, outer.graph};
    SourceGraph& graph = model_.graphs.emplace_back();
    for (const std::string& name : inputs) graph.inputs.push_back(define(scope, name));
    import_nodes(nodes_between(outer.graph->nodes, inputs, output), scope, graph);
    graph.outputs = {use(scope, output)};
    graph.declared_inputs.resize(inputs.size());
    graph.declared_outputs.resize(1);
    return graph;
  }

  /// All but the attributes.
  static NodeInfo describe(const NodeProto& proto, const Scope& scope, int opset) {
    NodeInfo node{std::string(name_of(proto)), std::string(proto.domain), std::string(proto.op_type), opset};
    for (const std::string_view output : proto.outputs)
      node.output_types.push_back(declared_type(scope, output));
    node.serialized = proto.serialized;
    return node;
  }

  /// Gives a node the captures and effects of a graph within it.
  static void absorb(const SourceGraph& graph, ValueId first_local, SourceNode& owner) {
    ValueIds& captures = owner.captures;
    const auto add = [&](const ValueIds& ids) {
      std::ranges::copy_if(ids, std::back_inserter(captures),
                           [&](ValueId id) { return id != absent && id < first_local; });
    };
    for (const SourceNode& node : graph.nodes) {
      add(node.inputs);
      owner.effect = std::max(owner.effect, node.effect);
    }
    add(graph.outputs);
    std::ranges::sort(captures);
    captures.erase(std::unique(captures.begin(), captures.end()), captures.end());
  }

  static void check_signature(const ops::Signature& signature, const ValueIds& inputs, int outputs) {
    const int64_t count = std::ssize(inputs);
    const bool variadic = signature.optional == ops::Signature::many;
    require<ModelError>(count >= signature.inputs, "it has {} inputs, and needs {}", count, signature.inputs);
    require<ModelError>(count - signature.inputs <= signature.optional, "it has {} inputs, which is too many",
                        count);
    const bool needs_output = signature.effect == ops::Effect::none;
    require<ModelError>((outputs > 0 || !needs_output) && outputs <= signature.outputs,
                        "it cannot have {} outputs", outputs);
    const int64_t required = variadic && signature.inputs > 0 ? count : signature.inputs;
    for (int64_t i = 0; i < required; ++i) require<ModelError>(inputs[i] != absent, "input {} is missing", i);
  }

  ops::Attributes::Value convert(std::string_view name, const AttributeProto& proto, const Scope& scope) {
    const auto last = [](const auto& values) {
      return values.empty() ? std::decay_t<decltype(values[0])>() : values.back();
    };
    switch (proto.kind) {
      case AttributeProto::real: return last(proto.real_values);
      case AttributeProto::integer: return last(proto.integer_values);
      case AttributeProto::text: return std::string(last(proto.text_values));
      case AttributeProto::reals: return proto.real_values;
      case AttributeProto::integers: return proto.integer_values;
      case AttributeProto::texts:
        return std::vector<std::string>(proto.text_values.begin(), proto.text_values.end());
      case AttributeProto::tensor:
      case AttributeProto::sparse_tensor:
        if (proto.tensor_value) return tensors_.read(*proto.tensor_value).to_tensor();
        break;
      case AttributeProto::graph:
        if (!proto.graph_values.empty()) return &import_graph(proto.graph_values.back(), scope);
        break;
      case AttributeProto::graphs: {
        std::vector<const ops::Body*> bodies;
        for (const GraphProto& graph : proto.graph_values) bodies.push_back(&import_graph(graph, scope));
        return bodies;
      }
      case AttributeProto::undefined: break;
      default: fail<UnsupportedError>("attribute {} of kind {}", quote(name), proto.kind);
    }
    fail<ModelError>("attribute {} has no value", quote(name));
  }

  StoredTensor read_constant(const NodeProto& node, const Scope& scope) {
    const AttributeList attributes = attributes_of(node, scope);
    require<ModelError>(attributes.size() == 1 && node.outputs.size() == 1,
                        "it needs one attribute and one output");
    return tensors_.read_constant(attributes[0].first, *attributes[0].second);
  }

  const ModelProto& proto_;
  TensorReader& tensors_;
  const ops::Registry& operators_;
  Functions functions_;
  SourceModel model_;
  std::vector<bool> used_;
  std::set<std::string> gaps_;
  std::vector<std::pair<ValueId, std::string>>
      unreadable_;  // Initializers, which are gaps only if they are used.
};

}  // namespace

SourceModel import_model(const std::shared_ptr<const MappedFile>& file, TensorReader& tensors,
                         const ops::Registry& operators) {
  const ModelProto proto = parse_model(file->bytes());
  file->release(file->bytes());  // Parsing touched pages all through the weights.
  return Importer(proto, tensors, operators).run();
}

}  // namespace supple::onnx
