#include "ir/verify.hpp"
#include "ir/build.hpp"

#include <algorithm>
#include <stdexcept>

#include "base/error.hpp"

namespace supple::ir {
namespace {

using math::Formula;

bool broadcasts(std::span<const Dim> from, std::span<const Dim> to) {
  return from.size() <= to.size() && std::ranges::equal(from, to.last(from.size()), [](Dim size, Dim target) {
           return size == target || size == 1;
         });
}

/// Whether a kernel that computes in float32 can read and write it.
bool holds_floats(Value x) { return math::compute_type(x.type()) == DataType::float32; }

bool computed_alike(Value a, Value b) { return a.type() == b.type() || (holds_floats(a) && holds_floats(b)); }

std::span<const Dim> leading(const Shape& shape) { return std::span(shape).first(shape.size() - 2); }

/// Checks one node against its operation's contract.
class Contract {
 public:
  explicit Contract(const Node& node) : node_(node), inputs_(node.inputs) {}

  void expect(bool condition, const char* what) const {
    require<std::logic_error>(condition, "internal error: in a {} node made from {}, {}", node_.name(),
                              condition || node_.origins.empty() ? "nothing" : node_.origins.back(), what);
  }

  void check() {
    if (!node_.has_effects()) {
      expect(node_.outputs.size() == 1, "there must be one output");
      output_ = node_.outputs[0];
      for (const Value input : inputs_) expect(!input || !input.opaque(), "no input may be opaque");
    }
    std::visit([&](const auto& op) { check(op); }, node_.operation);
  }

 private:
  void check(const Constant& op) const {
    expect(output_.count() * size_of(output_.type()) == op.weight->size_in_bytes(),
           "the bytes must fit the shape");
  }

  void check(const Literal& op) const {
    expect(output_.type() == DataType::int64 && output_.count() == std::ssize(op.elements),
           "the elements must fit the output");
  }

  void check(const Iota&) const {
    expect(output_.type() == DataType::int64 && output_.rank() == 1, "the output must be an int64 vector");
  }

  void check(const Reshape&) const { moved(); }
  void check(const Expand&) const { expect(moved().rank() <= output_.rank(), "no axis may be lost"); }

  void check(const Transpose& op) const {
    const Value x = moved();
    Shape shape;
    for (const int axis : op.order) shape.push_back(x.size(axis));
    expect(x.rank() == output_.rank() && shape == output_.shape(), "the shape must follow the order");
  }

  void check(const Slice& op) const {
    expect(fits_but_along(moved(), op.axis) && op.step != 0, "only one axis may change");
  }

  void check(const Concat& op) const {
    Dim total = 0;
    for (const Value part : inputs_) {
      expect(part.type() == output_.type() && fits_but_along(part, op.axis), "the parts must be alike");
      total = total + part.size(op.axis);
    }
    expect(total == output_.size(op.axis), "the parts must add up to the output");
  }

  void check(const Gather& op) const { check_route(op.sources, std::span(inputs_).subspan(1), output_); }

  void check(const Scatter& op) const {
    check_route(op.sources, std::span(inputs_).subspan(2), inputs_.at(1));
    expect_like(op.reducer ? computed() : inputs_[0]);
    expect(inputs_[1].type() == output_.type(), "the updates must have the output's type");
  }

  void check(const Locate&) const {
    const Value mask = inputs_.at(0);
    expect(mask.type() == DataType::boolean && mask.rank() > 0 && output_.size(0) == mask.rank(),
           "there must be a row for each axis of a mask");
  }

  void check(const Top&) const {
    expect(fits_but_along(computed(), output_.rank() - 1), "only the last axis may change");
  }

  void check(const Search&) const {
    for (const Value x : inputs_) {
      expect(x.type() == DataType::float64 && fits_but_along(x, 1), "the rows must agree, and be float64");
    }
  }

  void check(const Random&) const { expect(node_.outputs.size() == 1, "there must be one output"); }

  void check(const Map& op) const {
    expect(!op.tape.empty() && type_of(op.tape, {}, inputs_, output_.shape()) == output_.type(),
           "the tape must give the output's type");
  }

  void check(const Reduce& op) const {
    Shape shape = computed().shape();
    for (const int axis : op.axes) shape.at(axis) = 1;
    expect(std::ranges::is_sorted(op.axes) && shape == output_.shape(), "the axes must stay, with size 1");
    expect(op.reducer < math::Reducer::arg_max ? computed_alike(output_, inputs_[0])
                                               : output_.type() == DataType::int64 && op.axes.size() == 1,
           "the output must fit the reducer");
  }

  void check(const Blend& op) const {
    const Value indices = inputs_.at(1);
    const Value weights = inputs_.at(2);
    expect(fits_but_along(computed(), op.axis) && weights.type() == output_.type(),
           "only one axis may change");
    expect(indices.type() == DataType::int64 && indices.rank() == 3 && indices.shape() == weights.shape(),
           "each index must have a weight");
    expect(indices.size(0) == 1 || (op.axis > 0 && indices.size(0) == output_.size(0)),
           "the groups must lie along the first axis");
  }

  void check(const Accumulate&) const { expect_like(computed()); }
  void check(const Softmax&) const { expect_rows(); }

  void check(const Normalize&) const {
    expect_rows();
    expect_vector(inputs_.at(1), output_.size(-1));
    expect_vector(inputs_.at(2), output_.size(-1));
  }

  void check(const MatMul& op) const {
    const Value a = computed();
    const Value b = inputs_.at(1);
    expect(computed_alike(a, b) && computed_alike(a, output_), "the types must agree");
    expect(a.rank() >= 2 && b.rank() >= 2 && a.size(-2) == output_.size(-2) &&
               b.size(-1) == output_.size(-1) && broadcasts(leading(a.shape()), leading(output_.shape())) &&
               broadcasts(leading(b.shape()), leading(output_.shape())),
           "the matrices must fit the output");
    expect(holds_floats(a) || (!inputs_.at(2) && op.epilogue.empty()),
           "only float32 has a bias or an epilogue");
    expect_vector(inputs_.at(2), output_.size(-1));
    if (holds_floats(a)) check_epilogue(op.epilogue, output_.shape(), output_.type());
  }

  void check(const QuantizedProduct& op) const {
    const Dim columns = output_.size(op.windows.empty() ? -1 : 1);
    const Value steps = inputs_.at(op.steps_input);
    const Value scales = inputs_.at(op.scales_input);
    expect(size_of(steps.type()) == 1 && steps.size(op.windows.empty() ? 1 : 0) == columns &&
               inputs_.at(op.zero_points_input).size(1) == columns &&
               (!scales || scales.shape() == inputs_[op.zero_points_input].shape()),
           "the weights must fit the output");
    expect(inputs_[0].type() == DataType::float32 || (op.block == 0 && inputs_[0].type() == DataType::uint8),
           "the kernel must have the input's type");
    if (scales) return check_epilogue(op.epilogue, output_.shape(), output_.type());
    expect(output_.type() == DataType::int32 && op.epilogue.empty(), "sums with no scale must be stored");
  }

  void check(const Conv& op) const {
    if (output_.type() == DataType::int32) {
      return expect(computed().type() == output_.type() && inputs_.at(1).type() == output_.type() &&
                        !inputs_.at(2) && op.epilogue.empty(),
                    "only float32 has a bias or an epilogue");
    }
    expect_windowed(inputs_.at(0), op.windows);
    expect_windowed(inputs_.at(1), op.windows);
    expect_vector(inputs_.at(2), output_.size(1));
    check_epilogue(op.epilogue, output_.shape(), output_.type());
  }

  void check(const Pool& op) const { expect_windowed(inputs_.at(0), op.windows); }

  void check(const Attention& op) const {
    const Value query = inputs_.at(0);
    const Value key = inputs_.at(1);
    const Value value = inputs_.at(2);
    for (const Value x : {query, key, value, output_}) {
      expect(holds_floats(x) && x.rank() == 4 && x.size(0) == output_.size(0),
             "all must be floats, with four axes and the same batch");
    }
    expect(key.size(1) == value.size(1) && key.size(2) == value.size(2) && key.size(3) == query.size(3) &&
               output_.shape() == Shape{query.size(0), query.size(1), query.size(2), value.size(3)},
           "the sizes must agree");
    check_epilogue(op.scores, scores_shape(node_), DataType::float32);
  }

  void check(const Require&) const { expect(node_.outputs.empty(), "there may be no output"); }
  void check(const Read&) const { expect(inputs_.size() == 1, "there must be one input"); }
  void check(const Resume&) const {}
  void check(const StatusArea&) const {}
  void check(const GetStatus&) const {}
  void check(const ClearStatus&) const {}
  void check(const Barrier&) const {
    expect(inputs_.size() == node_.outputs.size(), "each input must be handed on");
  }
  void check(const Settle& op) const {
    expect(inputs_.size() >= op.results.size(), "each result must have an input");
  }
  void check(const Prefetch&) const { expect(inputs_.size() == 1, "there must be one input"); }
  void check(const Ask& op) const {
    expect(inputs_.size() == op.forms.size(), "each input must have a form");
  }

  void check(const Custom& op) const {
    expect(node_.outputs.size() == (op.phase == Custom::Phase::start ? 0 : op.results.size()),
           "each output must be declared");
  }

  void check(const If&) const {
    for (const Graph& graph : node_.graphs) {
      expect(graph.inputs.empty() && (graph.fails || graph.outputs.size() == node_.outputs.size()),
             "each branch must give all outputs");
    }
  }

  void check(const Loop&) const {
    const Graph& body = node_.graphs.at(0);
    expect(body.inputs.size() == inputs_.size() + 1 &&
               (body.fails || body.outputs.size() == node_.outputs.size()),
           "the body must fit the states");
  }

  /// The input of a view.
  Value moved() const {
    expect(inputs_.size() == 1 && inputs_[0].type() == output_.type(), "a view must keep its input's type");
    return inputs_[0];
  }

  /// The first input, of a kernel that does arithmetic on it.
  Value computed() const {
    const DataType type = inputs_.at(0).type();
    expect((type == math::compute_type(type) || (is_half(type) && node_.takes_halves())) &&
               type != DataType::boolean,
           "kernels must have the type");
    return inputs_[0];
  }

  bool fits_but_along(Value x, int axis) const {
    if (x.rank() != output_.rank()) return false;
    Shape shape = x.shape();
    shape.at(axis) = output_.size(axis);
    return shape == output_.shape();
  }

  void expect_like(Value x) const {
    expect(computed_alike(x, output_) && x.shape() == output_.shape() && x.rank() > 0,
           "the output must be like the input");
  }

  void expect_rows() const {
    expect(holds_floats(inputs_.at(0)), "the rows must be floats");
    expect_like(inputs_[0]);
  }

  void expect_vector(Value x, Dim size) const {
    expect(!x || (x.type() == DataType::float32 && x.shape() == Shape{size}), "a factor must be a vector");
  }

  void expect_windowed(Value x, const std::vector<Window>& windows) const {
    expect(holds_floats(x) && holds_floats(output_) && x.rank() == std::ssize(windows) + 2 &&
               x.rank() == output_.rank(),
           "there must be a window for each spatial axis, and floats");
  }

  /// How the first input is indexed at each position of `picked`.
  void check_route(const Axes& sources, std::span<const Value> indices, Value picked) const {
    const Value data = inputs_.at(0);
    expect(data.type() == picked.type() && data.rank() == std::ssize(sources) &&
               std::ranges::count(sources, Gather::indexed) == std::ssize(indices),
           "the sources must fit the inputs");
    for (const int axis : sources) expect(axis < picked.rank(), "each source must be an axis");
    for (const Value index : indices) {
      expect(index.type() == DataType::int32 || index.type() == DataType::int64, "indices must be integers");
      expect(broadcasts(index.shape(), picked.shape()), "indices must broadcast");
    }
  }

  void check_epilogue(const Tape& tape, const Shape& shape, DataType type) const {
    const auto operands = std::span(inputs_).subspan(first_tape_input(node_.operation));
    expect(type_of(tape, {DataType::float32}, operands, shape) == type, "an epilogue gives the wrong type");
  }

  /// Checks a tape whose inputs are those with `types`, then `operands`, and gives the type of its value.
  DataType type_of(const Tape& tape, std::vector<DataType> types, std::span<const Value> operands,
                   const Shape& shape) const {
    for (const Value operand : operands) {
      expect(broadcasts(operand.shape(), shape), "the tape's inputs must broadcast");
      types.push_back(operand.type());
    }
    expect(types.size() <= math::max_fused_inputs && tape.size() <= math::max_fused_instructions,
           "the tape is too long");
    for (const math::Instruction& step : tape) {
      const math::FormulaInfo& info = math::info_of(step.formula);
      for (int i = 0; i < 3; ++i) {
        expect(i < info.arity ? step.operands[i] < types.size() : step.operands[i] == 0,
               "an instruction may use only what comes before it");
      }
      if (step.formula != Formula::Constant && step.formula != Formula::Cast) {
        const DataType type = types[step.operands[info.arity - 1]];
        for (int i = 0; i < info.arity; ++i) {
          const bool is_condition = step.formula == Formula::Where && i == 0;
          expect(types[step.operands[i]] == (is_condition ? DataType::boolean : math::compute_type(type)),
                 "an instruction's operands must have one type that kernels compute in");
        }
        expect(step.type == (info.gives_boolean ? DataType::boolean : type),
               "an instruction has the wrong type");
      }
      types.push_back(step.type);
    }
    return types.back();
  }

  const Node& node_;
  const Values& inputs_;
  Value output_;
};

/// `visible` says for each value whether a node at this point may use it.
void verify(const Graph& graph, std::vector<bool>& visible) {
  const auto show = [&](const Values& values, bool shown) {
    for (const Value value : values) visible[value.id()] = shown;
  };
  const auto all_visible = [&](const Values& values) {
    return std::ranges::all_of(values, [&](Value value) { return !value || visible[value.id()]; });
  };
  show(graph.inputs, true);
  for (const Node* node : graph.nodes) {
    Contract contract(*node);
    contract.expect(all_visible(node->inputs), "an input is used before it is made");
    contract.check();
    for (const Graph& nested : node->graphs) verify(nested, visible);
    for (const Value output : node->outputs) {
      contract.expect(output.producer() == node && !visible[output.id()], "an output is made twice");
    }
    show(node->outputs, true);
  }
  require<std::logic_error>(all_visible(graph.outputs), "internal error: a graph's output is never made");
  show(graph.inputs, false);
  for (const Node* node : graph.nodes) show(node->outputs, false);
}

}  // namespace

void verify(Module& module) {
  std::vector<bool> visible(module.value_count());
  verify(module.graph(), visible);
}

}  // namespace supple::ir
