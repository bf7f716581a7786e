#include "ir/print.hpp"

#include <fmt/format.h>

#include <cstring>

#include <supple/half.hpp>

#include "base/elements.hpp"
#include "base/error.hpp"

namespace supple::ir {
namespace {

using Texts = std::vector<std::string>;

std::string join(const Texts& parts) { return fmt::format("{}", fmt::join(parts, ", ")); }
std::string list(const Axes& axes) { return fmt::format("[{}]", fmt::join(axes, ", ")); }

/// Text that may hold names from a model, made safe for a terminal.
std::string printable(std::string_view text) {
  const std::string quoted = quote(text);
  return quoted.substr(1, quoted.size() - 2);
}

std::string element_text(DataType type, const void* bytes) {
  return visit_type(type, [&]<class T>(T element) -> std::string {
    if constexpr (std::is_same_v<T, bool>) return *static_cast<const char*>(bytes) != 0 ? "true" : "false";
    std::memcpy(&element, bytes, sizeof element);
    if constexpr (std::is_class_v<T>) {
      return fmt::format("{}", widen(element));
    } else {
      return fmt::format("{}", +element);
    }
  });
}

/// A tape as one expression. A result that is used more than once gets a name first.
std::string tape_text(const Tape& tape, Texts values) {
  std::vector<int> uses(values.size() + tape.size());
  for (const math::Instruction& step : tape) {
    for (int i = 0; i < math::info_of(step.formula).arity; ++i) ++uses.at(step.operands[i]);
  }
  std::string definitions;
  for (const math::Instruction& step : tape) {
    if (step.formula == math::Formula::Constant) {
      values.push_back(element_text(step.type, &step.bits));
      continue;
    }
    Texts operands;
    for (int i = 0; i < math::info_of(step.formula).arity; ++i)
      operands.push_back(values.at(step.operands[i]));
    if (step.formula == math::Formula::Cast) operands.emplace_back(name_of(step.type));
    std::string text = fmt::format("{}({})", math::info_of(step.formula).name, join(operands));
    if (uses[values.size()] > 1) {
      definitions += fmt::format("t{} = {}; ", values.size(), text);
      text = fmt::format("t{}", values.size());
    }
    values.push_back(std::move(text));
  }
  return definitions + values.back();
}

std::string windows_text(const std::vector<Window>& windows) {
  const auto each = [&](Dim Window::*field) {
    Shape sizes;
    for (const Window& window : windows) sizes.push_back(window.*field);
    return to_string(sizes);
  };
  return fmt::format("size={} stride={} dilation={} padding={}+{}", each(&Window::size),
                     each(&Window::stride), each(&Window::dilation), each(&Window::pad_before),
                     each(&Window::pad_after));
}

const char* name_of(math::Reducer reducer) {
  static constexpr const char* names[] = {"sum",     "product", "max",          "min",
                                          "arg_max", "arg_min", "arg_max_last", "arg_min_last"};
  return names[static_cast<int>(reducer)];
}

/// Describes values and nodes. Values are numbered as they are first met, whatever passes have left unused.
class Describer {
 public:
  explicit Describer(const Module& module) : numbers_(module.value_count(), -1) {}

  std::string name(Value value) {
    if (!value) return "none";
    int& number = numbers_[value.id()];
    if (number < 0) number = next_++;
    return fmt::format("%{}", number);
  }

  Texts names(std::span<const Value> values) {
    Texts texts;
    for (const Value value : values) texts.push_back(name(value));
    return texts;
  }

  std::string declare(std::span<const Value> values) {
    Texts texts;
    for (const Value value : values) {
      texts.push_back(name(value) + ": " +
                      (value.opaque() ? "opaque" : supple::name_of(value.type()) + to_string(value.shape())));
    }
    return printable(join(texts));
  }

  std::string describe(const Node& node) {
    std::string text = node.outputs.empty() ? "" : declare(node.outputs) + " = ";
    text += fmt::format("{}({})", node.name(), join(names(node.inputs)));
    const std::string more = std::visit([&](const auto& op) { return details(op, node); }, node.operation);
    return more.empty() ? text : text + " " + printable(more);
  }

 private:
  template <class Op>
  std::string details(const Op&, const Node&) {
    return "";
  }

  std::string details(const Constant& op, const Node& node) {
    const Value value = node.outputs[0];
    const int64_t count = *value.count().constant();
    if (count > 8) return "";
    const ConstMemory bytes = op.weight->bytes();
    Texts elements;
    for (int64_t i = 0; i < count; ++i) {
      elements.push_back(element_text(value.type(), bytes.get() + i * size_of(value.type())));
    }
    return "[" + join(elements) + "]";
  }

  std::string details(const Literal& op, const Node&) { return to_string(op.elements); }
  std::string details(const Transpose& op, const Node&) { return "order=" + list(op.order); }
  std::string details(const Concat& op, const Node&) { return fmt::format("axis={}", op.axis); }
  std::string details(const Gather& op, const Node&) { return "sources=" + list(op.sources); }
  std::string details(const Softmax& op, const Node&) { return op.logarithm ? "logarithm" : ""; }
  std::string details(const Require& op, const Node&) { return to_string(op.condition); }
  std::string details(const Read& op, const Node&) { return to_string(op.symbols); }
  std::string details(const If& op, const Node&) { return "choice=" + to_string(op.choice); }
  std::string details(const MatMul& op, const Node& node) { return epilogue(op.epilogue, node); }

  std::string details(const Ask& op, const Node&) { return to_string(op.result); }
  std::string details(const Prefetch& op, const Node&) {
    return fmt::format("offset={} bytes={}", op.offset, to_string(op.bytes));
  }

  std::string details(const Custom& op, const Node&) {
    static constexpr const char* phases[] = {"", " start", " wait"};
    return escape(op.node->node.op_type) + phases[static_cast<int>(op.phase)];
  }

  std::string details(const Top& op, const Node&) { return op.largest ? "largest" : "smallest"; }
  std::string details(const Scatter& op, const Node&) {
    return fmt::format("sources={} reduction={}", list(op.sources),
                       op.reducer ? name_of(*op.reducer) : "none");
  }

  std::string details(const Slice& op, const Node&) {
    return fmt::format("axis={} start={} step={}", op.axis, to_string(op.start), op.step);
  }

  std::string details(const Map& op, const Node& node) {
    return "{" + tape_text(op.tape, names(node.inputs)) + "}";
  }

  std::string details(const Reduce& op, const Node&) {
    return fmt::format("{} axes={}", name_of(op.reducer), list(op.axes));
  }

  std::string details(const Blend& op, const Node&) { return fmt::format("axis={}", op.axis); }

  std::string details(const Accumulate& op, const Node&) {
    return fmt::format("{} axis={}{}{}", name_of(op.reducer), op.axis, op.exclusive ? " exclusive" : "",
                       op.reverse ? " reverse" : "");
  }

  std::string details(const Normalize& op, const Node&) {
    return fmt::format("{}epsilon={}", op.center ? "center " : "", op.epsilon);
  }

  std::string details(const Conv& op, const Node& node) {
    return fmt::format("groups={} {}{}{}", op.groups, windows_text(op.windows),
                       op.epilogue.empty() ? "" : " ", epilogue(op.epilogue, node));
  }

  std::string details(const QuantizedProduct& op, const Node& node) {
    std::string text = op.block != 0 ? fmt::format("bits={} block={}", op.bits, op.block)
                       : node.inputs[0].type() == DataType::uint8
                           ? fmt::format("zero_point={}", op.zero_point)
                       : op.takes_scale ? "dynamic scaled"
                                        : "dynamic";
    if (!op.windows.empty()) text += fmt::format(" groups={} {}", op.groups, windows_text(op.windows));
    return op.epilogue.empty() ? text : text + " " + epilogue(op.epilogue, node);
  }

  std::string details(const Attention& op, const Node& node) {
    return fmt::format("scale={}{}{}{}", op.scale, op.zero_nan ? " zero_nan" : "",
                       op.scores.empty() ? "" : " ", epilogue(op.scores, node));
  }

  std::string details(const Pool& op, const Node&) {
    static constexpr const char* names[] = {"max", "average", "average_with_padding"};
    return fmt::format("{} {}", names[static_cast<int>(op.pooling)], windows_text(op.windows));
  }

  std::string details(const Loop& op, const Node&) {
    return fmt::format("trips={} continues={}", to_string(op.trips), to_string(op.continues));
  }

  std::string epilogue(const Tape& tape, const Node& node) {
    if (tape.empty()) return "";
    Texts inputs = names(std::span(node.inputs).subspan(first_tape_input(node.operation)));
    inputs.insert(inputs.begin(), "result");
    return "{" + tape_text(tape, std::move(inputs)) + "}";
  }

  std::vector<int> numbers_;
  int next_ = 0;
};

void write_text(const Graph& graph, Describer& describer, const std::string& indent, std::string& text) {
  text += fmt::format("{}graph({}) {{\n", indent, describer.declare(graph.inputs));
  for (const Node* node : graph.nodes) {
    text += indent + "  " + describer.describe(*node);
    if (!node->origins.empty() && node->as<Constant>() == nullptr) {
      text += "  # " + quote(node->origins.back());
      if (node->origins.size() > 1) text += fmt::format(" and {} more", node->origins.size() - 1);
    }
    text += "\n";
    for (const Graph& nested : node->graphs) write_text(nested, describer, indent + "    ", text);
  }
  text += fmt::format("{0}  return {1}\n{0}}}\n", indent, join(describer.names(graph.outputs)));
}

class DotWriter {
 public:
  explicit DotWriter(const Module& module) : describer_(module), boxes_(module.value_count()) {}

  /// Returns the box that stands for the graph's outputs.
  int write(const Graph& graph) {
    for (const Value& input : graph.inputs) {
      boxes_[input.id()] = add_box(describer_.declare(std::span(&input, 1)), "ellipse", {});
    }
    for (const Node* node : graph.nodes) {
      const int box = add_box(describer_.describe(*node), "box", node->inputs);
      for (const Graph& nested : node->graphs) {
        text += fmt::format("subgraph cluster{} {{\n", count_);
        const int result = write(nested);
        text += fmt::format("}}\nn{} -> n{} [style=dashed];\n", result, box);
      }
      for (const Value output : node->outputs) boxes_[output.id()] = box;
    }
    return add_box("return", "ellipse", graph.outputs);
  }

  std::string text;

 private:
  int add_box(std::string_view label, std::string_view shape, const Values& inputs) {
    std::string escaped;
    for (const char c : label) {
      if (c == '"' || c == '\\') escaped += '\\';
      escaped += c == '&' ? std::string("&amp;") : std::string(1, c);
    }
    text += fmt::format("n{} [shape={}, label=\"{}\"];\n", count_, shape, escaped);
    for (const Value input : inputs) {
      if (input) text += fmt::format("n{} -> n{};\n", boxes_[input.id()], count_);
    }
    return count_++;
  }

  Describer describer_;
  std::vector<int> boxes_;  // For each value.
  int count_ = 0;
};

}  // namespace

std::string to_text(Module& module) {
  std::string text;
  for (const Dim guard : module.guards()) text += "guard " + printable(to_string(guard)) + "\n";
  Describer describer(module);
  write_text(module.graph(), describer, "", text);
  return text;
}

std::string to_dot(Module& module) {
  DotWriter writer(module);
  writer.write(module.graph());
  return "digraph model {\n" + writer.text + "}\n";
}

}  // namespace supple::ir
