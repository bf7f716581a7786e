#include "passes/float_status.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "math/findings.hpp"

namespace supple::passes {
namespace {

using namespace ir;
using math::Evidence;
using math::Formula;

/// The inputs that a kernel's own sums are made from: two sides and a bias, or query, key and value.
constexpr std::size_t sum_operands = 3;

/// Whether it can give an infinity from finite operands, or a NaN from others.
bool can_fault(Formula formula, DataType from, DataType to) {
  if (formula == Formula::Cast)
    return to == DataType::float16 ? from != DataType::boolean
                                   : is_float(from) && size_of(to) < size_of(from);
  return math::faults_of(formula) != math::Faults::never;
}

bool narrows(const Node& node) {
  return is_half(node.outputs[0].type()) && node.inputs[0].type() != node.outputs[0].type();
}

bool may_be_float(Value x) { return x && (x.opaque() || is_float(x.type())); }

/// What is not finite stays so through sums, products and casts, so only the last of those needs a look.
void keep_only_alarms(Tape& tape, std::size_t input_count) {
  for (const math::Instruction& step : tape) {
    const bool hands_on = step.formula == Formula::Add || step.formula == Formula::Sub ||
                          step.formula == Formula::Mul || step.formula == Formula::Cast;
    if (!hands_on || step.watch != math::non_finite) continue;
    for (const std::size_t operand : std::span(step.operands, math::info_of(step.formula).arity)) {
      if (operand >= input_count) tape[operand - input_count].watch = 0;
      if (operand == 0 && tape[0].formula == Formula::Watch) tape[0].watch = 0;
    }
  }
  for (math::Instruction& step : tape) step.watch |= step.watch != 0 ? math::only_alarms : 0;
}

class Watcher {
 public:
  Watcher(Module& module, const Exemptions& exemptions, Scrutiny scrutiny)
      : module_(module), exemptions_(exemptions), screens_(scrutiny == Scrutiny::screen) {}

  void watch(Graph& graph) {
    const std::vector<Node*> nodes = std::move(graph.nodes);
    graph.nodes.clear();
    const Module::Scope scope(module_, graph);
    if (!status_ && !screens_)
      status_ = module_.add_value(&module_.emit(StatusArea{}, {}), DataType::uint8, {});
    for (Node* node : nodes) {
      for (Graph& nested : node->graphs) watch(nested);
      graph.nodes.push_back(node);
      module_.origins = node->origins;
      std::visit([&](auto& op) { watch(op, *node); }, node->operation);
    }
  }

 private:
  std::uint8_t kinds_for(math::Origin origin) const {
    const auto exempt = exemptions_.find(origin);
    return math::non_finite & ~(exempt != exemptions_.end() ? exempt->second : 0);
  }

  Settle::Result result(Evidence source, math::Origin origin) const {
    return {source, static_cast<std::uint8_t>(kinds_for(origin) | (screens_ ? math::only_alarms : 0)),
            origin};
  }

  template <class Op>
  void watch(Op& op, Node& node) {
    if constexpr (std::is_same_v<Op, Reduce> || std::is_same_v<Op, Accumulate>) {
      if (op.reducer <= math::Reducer::product || narrows(node)) scan(node, node.inputs);
    } else if constexpr (std::is_same_v<Op, Scatter>) {
      if (op.reducer && *op.reducer <= math::Reducer::product) scan(node, node.inputs);
    } else if constexpr (std::is_same_v<Op, Pool>) {
      if (op.pooling != math::Pooling::max || narrows(node)) scan(node, node.inputs);
    } else if constexpr (std::is_same_v<Op, Softmax> || std::is_same_v<Op, Normalize>) {
      if (!screens_) scan(node, node.inputs);
    } else if constexpr (std::is_same_v<Op, Blend>) {
      scan(node, node.inputs);
    } else if constexpr (std::is_same_v<Op, Custom>) {
      scan(node, op.start != nullptr ? op.start->inputs : node.inputs);
    }
  }

  void watch(Map& op, Node& node) {
    if (watch_tape(op.tape, node, false) && !screens_) module_.emit(Settle{}, {});
  }

  void watch(Conv& op, Node& node) {
    if (is_float(node.outputs[0].type())) watch_sums(op.epilogue, op.blame, node);
  }

  void watch(QuantizedProduct& op, Node& node) {
    if (node.inputs[op.scales_input]) watch_sums(op.epilogue, op.blame, node);
  }

  void watch(MatMul& op, Node& node) {
    if (math::compute_type(node.outputs[0].type()) != DataType::float32) return scan(node, node.inputs);
    watch_sums(op.epilogue, op.blame, node);
  }

  void watch(Attention& op, Node& node) {
    watch_tape(op.scores, node, true);
    // A score of -inf only gets no weight.
    op.scores[0].watch &= ~math::minus_infinity;
    if (screens_) return;
    const math::Origin origin = op.blame.parts.at(0).origin;
    emit_settle({{result(Evidence::doubts, origin), result(Evidence::scan, origin)}}, {{}, node.outputs[0]},
                std::span(node.inputs).first(sum_operands));
  }

  void watch_sums(Tape& epilogue, const Blame& blame, Node& node) {
    const Value output = node.outputs[0];
    watch_tape(epilogue, node, true);
    if (screens_) return;
    Settle settle;
    Values results;
    // Merged products have no epilogue, so what each of them stored tells which is at fault.
    for (Dim start = 0; const auto& [origin, columns] : blame.parts) {
      const bool is_whole = blame.parts.size() == 1;
      settle.results.push_back(result(is_whole ? Evidence::doubts : Evidence::scan_if_doubted, origin));
      results.push_back(is_whole ? Value() : slice(output, output.rank() - 1, start, columns));
      start = start + columns;
    }
    emit_settle(std::move(settle), std::move(results), std::span(node.inputs).first(sum_operands));
  }

  void scan(const Node& node, const Values& operands) {
    Settle settle;
    Values results;
    for (const Value output : node.outputs) {
      if (!may_be_float(output)) continue;
      settle.results.push_back(result(Evidence::scan, token_of(node.origins.at(0))));
      results.push_back(output);
    }
    if (!results.empty()) emit_settle(std::move(settle), std::move(results), screens_ ? Values() : operands);
  }

  void emit_settle(Settle settle, Values inputs, std::span<const Value> operands) {
    std::ranges::copy_if(operands, std::back_inserter(inputs), may_be_float);
    module_.emit(std::move(settle), std::move(inputs));
  }

  /// Marks the instructions to watch, and for blame gives the tape the status as its last input. An epilogue
  /// also gets a first instruction that watches the kernel's own sums. Returns whether there is anything to
  /// watch.
  bool watch_tape(Tape& tape, Node& node, bool is_epilogue) {
    std::vector<DataType> types(is_epilogue ? 1 : 0, DataType::float32);
    for (const Value input : std::span(node.inputs).subspan(first_tape_input(node.operation)))
      types.push_back(input.type());
    const std::size_t input_count = types.size();
    for (math::Instruction& step : tape) {
      const bool computes = is_float(step.type) && step.formula != Formula::Constant;
      if (computes && can_fault(step.formula, types[step.operands[0]], step.type)) {
        step.watch = kinds_for(step.origin);
      } else if (computes && !is_epilogue && &step == &tape.back()) {
        step.watch = kinds_for(step.origin) & math::nan;  // So that a NaN among the inputs is noticed.
      }
      types.push_back(step.type);
    }
    if (!is_epilogue && std::ranges::none_of(tape, &math::Instruction::watch)) return false;

    for (math::Instruction& step : tape) {
      for (std::uint16_t& operand : step.operands)
        operand += operand < input_count ? 0 : int{is_epilogue} + int{!screens_};
    }
    if (is_epilogue)
      tape.insert(tape.begin(),
                  {.formula = Formula::Watch, .type = DataType::float32, .watch = math::non_finite});
    screens_ ? keep_only_alarms(tape, input_count) : node.inputs.push_back(status_);
    return true;
  }

  Module& module_;
  const Exemptions& exemptions_;
  bool screens_;
  Value status_;
};

}  // namespace

void watch_floats(Module& module, const Exemptions& exemptions, Scrutiny scrutiny) {
  Watcher(module, exemptions, scrutiny).watch(module.graph());
}

}  // namespace supple::passes
