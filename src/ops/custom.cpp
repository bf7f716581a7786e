#include "ops/custom.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "ops/host.hpp"

namespace supple::ops {
namespace {

using ir::Dim;
using ir::Value;
using ir::Values;

/// Runs an application's shape rule over the module's symbols.
class Rule final : public Shapes {
 public:
  Rule(const Call& call, const std::shared_ptr<const CustomNode>& node) : call_(call) {
    custom.node = node;
    for (const auto& type : node->node.output_types) custom.results.push_back({type, Sizing::opaque});
    if (!node->op.shapes) return;
    try {
      node->op.shapes(*this);
    } catch (const std::exception& error) {
      if (!interruption_) throw ModelError(error.what());
    }
    if (interruption_) std::rethrow_exception(interruption_);
  }

  ir::Custom custom;

 private:
  const NodeInfo& node() const override { return custom.node->node; }
  int input_count() const override { return static_cast<int>(call_.inputs.size()); }

  std::optional<DataType> input_type(int index) override {
    return input(index) ? std::optional(input(index).type()) : std::nullopt;
  }

  Sizes input_shape(int index) override { return input(index) ? wrap(input(index).shape()) : Sizes(); }

  Sizes input_values(int index) override {
    supple::require<ModelError>(static_cast<bool>(input(index)), "input {} is missing", index);
    return interruptible([&] { return wrap(call_.module.read(input(index))); });
  }

  Size constant(int64_t value) override { return wrap(value); }

  Size compute(Operation operation, Size left, Size right) override {
    const Dim a = unwrap(left);
    const Dim b = unwrap(right);
    switch (operation) {
      case Operation::add: return wrap(a + b);
      case Operation::subtract: return wrap(a - b);
      case Operation::multiply: return wrap(a * b);
      case Operation::divide:
        call_.module.require(not_equal(b, 0), "its shape rule divides {} by zero", {a});
        return wrap(a / b);
      case Operation::min: return wrap(min(a, b));
      case Operation::max: return wrap(max(a, b));
      case Operation::equal: return wrap(equal(a, b));
      case Operation::less: return wrap(less(a, b));
    }
    fail<ModelError>("{} is not an operation on sizes", static_cast<int>(operation));
  }

  std::optional<int64_t> fixed(Size size) override { return unwrap(size).constant(); }

  int64_t specialize(Size size) override {
    return interruptible([&] { return call_.module.specialize(unwrap(size)); });
  }

  void require(Size condition, const std::string& message) override {
    call_.module.require(not_equal(unwrap(condition), 0), ir::verbatim(message));
  }

  void set_exact(int index, DataType type, const Sizes& shape) override {
    result(index) = {type, Sizing::exact, unwrap(shape)};
  }

  void set_bounded(int index, DataType type, const Sizes& largest) override {
    result(index) = {type, Sizing::bounded, unwrap(largest)};
  }

  void set_unbounded(int index, std::optional<DataType> type, std::optional<int> rank) override {
    supple::require<ModelError>(rank.value_or(0) >= 0 && rank.value_or(0) <= max_rank,
                                "no output can have that rank");
    result(index) = {type, type && rank ? Sizing::unbounded : Sizing::opaque, ir::Shape(rank.value_or(0))};
  }

  void set_workspace(Size bytes) override { custom.workspace_bytes = unwrap(Sizes{bytes})[0]; }

  /// The importer's exception cannot cross C or Python, so a plain one goes in its place.
  template <class Work>
  std::invoke_result_t<Work> interruptible(const Work& work) {
    try {
      return work();
    } catch (const ir::Undecided&) {
      interruption_ = std::current_exception();
      throw Error("the size is not known yet; the rule will be called again");
    }
  }

  Value input(int index) const {
    supple::require<ModelError>(0 <= index && index < input_count(), "there is no input {}: the node has {}",
                                index, input_count());
    return call_[index];
  }

  ir::Custom::Result& result(int index) {
    supple::require<ModelError>(0 <= index && index < std::ssize(custom.results),
                                "there is no output {}: the node has {}", index, custom.results.size());
    return custom.results[index];
  }

  Size wrap(Dim dim) {
    dims_.push_back(dim);
    return {this, static_cast<supple_size>(dims_.size()) - 1};
  }

  Sizes wrap(const ir::Shape& shape) {
    Sizes sizes;
    for (const Dim dim : shape) sizes.push_back(wrap(dim));
    return sizes;
  }

  Dim unwrap(Size size) const {
    supple::require<ModelError>(size.rule == this && 0 <= size.handle && size.handle < std::ssize(dims_),
                                "its shape rule used a size that it was not given");
    return dims_[size.handle];
  }

  ir::Shape unwrap(const Sizes& sizes) const {
    ir::Shape shape;
    for (const Size size : sizes) shape.push_back(unwrap(size));
    for (const Dim dim : shape)
      call_.module.require(less_equal(0, dim), "its shape rule gave the sizes {}", {shape});
    return shape;
  }

  const Call& call_;
  std::vector<Dim> dims_;
  std::exception_ptr interruption_;
};

Values expand_custom(const Call& call, const std::shared_ptr<const CustomNode>& node) {
  ir::Custom custom = Rule(call, node).custom;
  if (!node->op.blocking) return emit_custom(call.module, custom, call.inputs);
  custom.phase = ir::Custom::Phase::start;
  custom.start = &call.module.emit(custom, call.inputs);
  custom.phase = ir::Custom::Phase::wait;
  call.finish = [&module = call.module, custom] { return emit_custom(module, custom, {}); };
  return {};
}

}  // namespace

Operator custom_operator(supple::Operator implementation, std::string device) {
  constexpr int many = Signature::many;
  const Signature signature{.since = 0,
                            .inputs = 0,
                            .optional = many,
                            .outputs = many,
                            .effect = implementation.pure ? Effect::none : Effect::ordered};
  return {signature,
          [op = std::move(implementation), device = std::move(device)](Attributes& attributes) -> Expansion {
            require<UnsupportedError>(std::ranges::contains(op.devices, device),
                                      "the custom operator does not run on {}", quote(device));
            for (const int index : op.inline_inputs) {
              require<ModelError>(0 <= index && index < attributes.input_count(),
                                  "its inline input {} is out of range: the node has {}", index,
                                  attributes.input_count());
            }
            return [node = std::make_shared<const CustomNode>(attributes.describe(), op)](const Call& call) {
              return expand_custom(call, node);
            };
          }};
}

Operator condition_operator(std::map<std::string, Condition> functions) {
  const auto parse = [functions = std::move(functions)](Attributes& attributes) -> Expansion {
    const auto name = attributes.get<std::string>("function");
    const auto function = functions.find(name);
    if (function == functions.end()) fail<UnsupportedError>("no condition {} is registered", quote(name));
    const auto reads = attributes.integers("reads").value_or(std::vector<int64_t>());
    if (std::ssize(reads) != attributes.input_count() ||
        std::ranges::any_of(reads, [](int64_t r) { return r != 0 && r != 1; })) {
      fail<ModelError>("reads is {}, but needs a 0 or a 1 for each of the {} inputs", to_string(reads),
                       attributes.input_count());
    }
    require<UnsupportedError>(attributes.unread().empty(), "attributes other than function and reads");
    const auto node = std::make_shared<const CustomNode>(attributes.describe(),
                                                         supple::Operator{.pure = true}, function->second);
    return [=](const Call& call) {
      ir::Ask ask{node, call.module.symbols().add_late({INT32_MIN, INT32_MAX})};
      Values inputs;
      for (const Value input : call.inputs) {
        require<ModelError>(static_cast<bool>(input), "an input is missing");
        ask.forms.emplace_back(input.type(), input.shape());
        inputs.push_back(reads[inputs.size()] != 0 ? input : Value());
      }
      call.module.emit(ask, std::move(inputs));
      return Values{cast(literal(call.module, {ask.result}, ir::Shape()), DataType::int32)};
    };
  };
  return {{.inputs = 0, .optional = Signature::many}, parse};
}

}  // namespace supple::ops
