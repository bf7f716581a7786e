#include "ir/module.hpp"

#include <fmt/args.h>

#include <algorithm>

#include "base/elements.hpp"
#include "base/error.hpp"

namespace supple::ir {
namespace {

Depends dependence(const Node& node, const Shape& shape) {
  if (node.has_effects()) return Depends::data;
  const auto fixed = [](std::span<const Dim> sizes) { return std::ranges::all_of(sizes, &Dim::is_constant); };
  const auto fixed_windows = [&](const std::vector<Window>& windows) {
    return std::ranges::all_of(windows, [&](const Window& w) {
      return fixed(std::array{w.size, w.stride, w.dilation, w.pad_before, w.pad_after});
    });
  };
  bool is_fixed = fixed(shape);
  if (const auto* op = node.as<Literal>()) is_fixed = is_fixed && fixed(op->elements);
  if (const auto* op = node.as<Slice>()) is_fixed = is_fixed && op->start.is_constant();
  if (const auto* op = node.as<Conv>()) is_fixed = is_fixed && fixed_windows(op->windows);
  if (const auto* op = node.as<Pool>()) is_fixed = is_fixed && fixed_windows(op->windows);
  Depends result = is_fixed ? Depends::nothing : Depends::sizes;
  for (const Value input : node.inputs) {
    if (input) result = std::max(result, input.depends());
  }
  return result;
}

/// Work that is new is the current node's; what a pass only moves keeps its own.
template <class Op>
void assign_blame(Op& op, math::Origin origin) {
  if constexpr (std::is_same_v<Op, Map>) {
    for (math::Instruction& step : op.tape) step.origin = step.origin != nullptr ? step.origin : origin;
  } else if constexpr (requires { op.blame; }) {
    if (op.blame.parts.empty()) op.blame.parts.push_back({origin});
  }
}

/// Whether it does more with its inputs' elements than move or convert them. A `Map` checks its own.
bool computes(const Operation& operation) {
  if (const auto* op = std::get_if<Scatter>(&operation)) return op->reducer.has_value();
  const auto is_any = [&]<class... Ops>() { return (std::holds_alternative<Ops>(operation) || ...); };
  return is_any.
  operator()<Reduce, Accumulate, Softmax, Normalize, MatMul, Conv, Attention, Pool, Top, Blend>();
}

Range range_of(DataType type) {
  if (type == DataType::boolean) return {0, 1};
  if (size_of(type) == 8) return {};
  const int64_t values = int64_t{1} << (8 * size_of(type));
  return is_signed_integer(type) ? Range{-values / 2, values / 2 - 1} : Range{0, values - 1};
}

}  // namespace

void Module::add_parameter(DataType type, Shape sizes, Tensor example) {
  const Value value = add_value(nullptr, type, sizes);
  for (const Dim size : sizes) input_sizes_.insert(size.newest_symbol());
  parameters_.push_back({value, std::move(sizes), {}, std::move(example)});
}

void Module::start() {
  graph_ = {};
  levels_ = {{&graph_}};
  guards_.clear();
  guarded_.clear();
  for (const auto& [number, solution] : solved_) add_guard(equal(solution.first, solution.second));
  for (Parameter& parameter : parameters_) {
    Shape shape;
    for (const Dim size : parameter.sizes) shape.push_back(substitute(size));
    parameter.value = add_value(nullptr, parameter.value.type(), std::move(shape));
    graph_.inputs.push_back(parameter.value);
  }
  learnt_ = false;
}

Value Module::emit(Operation operation, Values inputs, DataType type, Shape shape) {
  return add_value(&emit(std::move(operation), std::move(inputs)), type, std::move(shape));
}

Node& Module::emit(Operation operation, Values inputs) {
  for (const Value x : computes(operation) ? std::span(inputs) : std::span<Value>()) {
    if (x && (is_narrow(x.type()) || holds_handles(x.type())))
      fail<ModelError>("it is not defined for {}", x.type());
  }
  if (!origins.empty()) std::visit([&](auto& op) { assign_blame(op, token_of(origins.back())); }, operation);
  Node& node = nodes_.emplace_back(Node{std::move(operation), std::move(inputs), {}, {}, origins});
  levels_.back().graph->nodes.push_back(&node);
  return node;
}

Value Module::add_value(Node* producer, DataType type, Shape shape) {
  if (std::ssize(shape) > max_rank) {
    fail<UnsupportedError>("a tensor has {} axes, and the limit is {}", shape.size(), max_rank);
  }
  if (std::ranges::any_of(shape, [](Dim size) { return size.range().high < 0; })) {
    fail<ModelError>("a tensor would have the shape {}", to_string(shape));
  }
  const Depends depends = producer != nullptr ? dependence(*producer, shape) : Depends::data;
  const Value value(&values_.emplace_back(
      ValueInfo{this, value_count(), producer, type, std::move(shape), false, depends}));
  if (producer != nullptr) producer->outputs.push_back(value);
  return value;
}

void Module::roll_back(std::size_t mark) {
  Level& level = levels_.back();
  if (mark == level.graph->nodes.size()) return;
  level.graph->nodes.resize(mark);
  level = {level.graph};
}

Value Module::add_opaque(Node* producer, DataType type, Shape shape) {
  const Value value = add_value(producer, type, std::move(shape));
  values_.back().opaque = true;
  return value;
}

Module::Scope::Scope(Module& module, Graph& graph) : module_(module) { module.levels_.push_back({&graph}); }

bool Module::assume(Dim condition) {
  if (condition.is_constant()) return condition != 0;
  if (guarded_.contains(condition.key())) return true;
  if (!condition.known_at_entry() || outlook_ == Outlook::certain) return false;
  const bool likely = outlook_ == Outlook::load ? !guarded_.contains(negate(condition).key())
                                                : condition.polynomial()->example.value_or(0) != 0;
  if (likely) {
    add_guard(condition);
    learn(condition);
  }
  return likely;
}

std::optional<bool> Module::decide(Dim condition) {
  if (condition.is_constant()) return condition != 0;
  if (!condition.known_at_entry() || outlook_ == Outlook::general) return std::nullopt;
  const auto example = condition.polynomial()->example;
  if (!example) {
    wants_example_ = true;
    return std::nullopt;
  }
  add_guard(*example != 0 ? condition : negate(condition));
  return *example != 0;
}

int64_t Module::specialize(Dim dim) {
  if (const auto value = dim.constant()) return *value;
  const auto example = dim.polynomial()->example;
  if (!example) {
    wants_example_ = wants_example_ || dim.known_at_entry();
    throw Undecided{};
  }
  add_guard(equal(dim, *example));
  return *example;
}

void Module::add_guard(Dim condition) {
  if (condition != 1 && guarded_.insert(condition.key()).second) guards_.push_back(condition);
}

/// Solves an assumed equation for the size of an input, if one stands alone on either side.
void Module::learn(Dim condition) {
  const std::vector<Term>& terms = condition.polynomial()->terms;
  if (terms.size() != 1 || terms[0].coefficient != 1 || terms[0].factors.size() != 1) return;
  const Atom& atom = *terms[0].factors[0];
  if (atom.symbol >= 0 || atom.op != math::IntegerOp::equal) return;
  Dim size = substitute(atom.operands[0]);
  Dim rest = substitute(atom.operands[1]);
  if (!size.symbol() || (rest.symbol() && rest.newest_symbol() > size.newest_symbol())) std::swap(size, rest);
  const auto is_input_size = [&](Dim dim) { return dim.symbol() && input_sizes_.contains(*dim.symbol()); };
  if (!is_input_size(size)) return;
  if (!rest.is_constant()) {
    for (const Term& term : rest.polynomial()->terms) {
      for (const Atom* factor : term.factors) {
        const Dim other = symbols_.intern({{1, {factor}}});
        if (other == size || !is_input_size(other)) return;
      }
    }
  }
  solved_[size.newest_symbol()] = {size, rest};
  learnt_ = true;
}

Dim Module::substitute(Dim dim) const {
  if (dim.is_constant()) return dim;
  Dim sum = 0;
  for (const Term& term : dim.polynomial()->terms) {
    Dim part = term.coefficient;
    for (const Atom* factor : term.factors) {
      const auto found = solved_.find(factor->symbol);
      part = part * (found != solved_.end() ? substitute(found->second.second)
                                            : dim.polynomial()->symbols->intern({{1, {factor}}}));
    }
    sum = sum + part;
  }
  return sum;
}

void Module::require(Dim condition, std::string_view message, std::vector<Detail> details) {
  if (condition == 0) {
    fmt::dynamic_format_arg_store<fmt::format_context> texts;
    for (const Detail& detail : details) {
      texts.push_back(detail.is_shape ? to_string(detail.sizes) : to_string(detail.sizes[0]));
    }
    throw ModelError(fmt::vformat(message, texts));
  }
  const auto has_it = [&](const Level& level) { return level.required.contains(condition.key()); };
  if (condition.is_constant() || guarded_.contains(condition.key()) || std::ranges::any_of(levels_, has_it)) {
    return;
  }
  levels_.back().required.insert(condition.key());
  emit(Require{condition, std::string(message), std::move(details)}, {});
}

Dim Module::unify(Dim a, Dim b, std::string_view message, std::vector<Detail> details) {
  if (!assume(equal(a, b))) require(equal(a, b), message, std::move(details));
  return b.newest_symbol() < a.newest_symbol() ? b : a;
}

std::optional<std::vector<Dim>> Module::parameter_contents(Value value) {
  // The values of the inputs are made together. No size can hold the upper half of uint64.
  const int64_t index = parameters_.empty() ? -1 : value.id() - parameters_[0].value.id();
  if (index < 0 || index >= std::ssize(parameters_) || value.type() == DataType::uint64) return std::nullopt;
  const auto parameter = parameters_.begin() + index;
  const Tensor& example = parameter->example;
  // A length that varies is fixed only where `read` has had to, or each would get a variant.
  const int64_t count = example ? example.size() : value.count().constant().value_or(-1);
  const Dim is_fixed = equal(value.count(), count);
  if (count > max_symbolic_elements || (is_fixed != 1 && !guarded_.contains(is_fixed.key())))
    return std::nullopt;
  for (int64_t i = std::ssize(parameter->elements); i < count; ++i) {
    const auto element =
        example ? std::optional(integer_at(example.data(), example.type(), i)) : std::nullopt;
    parameter->elements.push_back(symbols_.add_entry("", range_of(value.type()), element));
  }
  return parameter->elements;
}

std::vector<Dim> Module::emit_read(Value value, int64_t count) {
  for (const Level& level : levels_) {
    if (const auto found = level.reads.find(value.id()); found != level.reads.end()) return found->second;
  }
  std::vector<Dim> symbols;
  for (int64_t i = 0; i < count; ++i) {
    symbols.push_back(symbols_.add_late(value.opaque() ? Range{} : range_of(value.type())));
  }
  emit(Read{symbols}, {value});
  return levels_.back().reads[value.id()] = symbols;
}

std::vector<Dim> Module::read(Value value) {
  supple::require<ModelError>(is_integral(value.type()), "integers are needed, not {}", value.type());
  const int64_t count = specialize(value.count());
  if (auto known = contents(value)) return *std::move(known);
  if (value.depends() == Depends::nothing) {
    const Tensor tensor = host_.evaluate(std::span(&value, 1))[0];
    std::vector<Dim> elements;
    for (int64_t i = 0; i < count; ++i) elements.emplace_back(integer_at(tensor.data(), tensor.type(), i));
    return elements;
  }
  supple::require<UnsupportedError>(count <= 1 << 16, "{} computed sizes are too many", count);
  return emit_read(value, count);
}

Dim Module::read_scalar(Value value) {
  if (value.opaque()) return emit_read(value, 1)[0];
  require(equal(value.count(), 1), "one value is needed, not the shape {}", {value.shape()});
  if (value.count() == 1) return read(value)[0];
  return read(emit(Reshape{}, {value}, value.type(), {}))[0];
}

std::vector<int64_t> Module::integers(Value value) {
  std::vector<int64_t> numbers;
  for (const Dim element : read(value)) numbers.push_back(specialize(element));
  return numbers;
}

}  // namespace supple::ir
