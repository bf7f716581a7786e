// Evaluates small integer tensors symbolically, which is what makes shape chains vanish.

#include <algorithm>

#include "base/elements.hpp"
#include "base/error.hpp"
#include "ir/module.hpp"

namespace supple::ir {
namespace {

using math::Formula;
using Elements = std::vector<Dim>;
using Position = std::vector<int64_t>;

constexpr int max_depth = 200;

/// Thrown where an element cannot be worked out.
struct Unknown {};

/// An index may be out of range where a `Require` will stop the run first.
int64_t checked(Dim index, int64_t extent) {
  const int64_t value = index.constant().value_or(-1);
  if (value < 0 || value >= extent) throw Unknown{};
  return value;
}

/// The contents of an input, with its fixed shape.
struct Table {
  Position shape;
  Elements elements;

  /// The element at a position of something that this broadcasts to.
  Dim at(const Position& position) const {
    int64_t index = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t i = position[position.size() - shape.size() + axis];
      index = index * shape[axis] + (shape[axis] == 1 ? 0 : checked(i, shape[axis]));
    }
    return elements[index];
  }
};

class Evaluator {
 public:
  explicit Evaluator(Value value) : value_(value), module_(value.module()) {
    for (const Value input : value.producer()->inputs) {
      auto elements = input ? module_.contents(input) : std::nullopt;
      if (!elements) throw Unknown{};
      Position shape;
      for (const Dim size : input.shape()) shape.push_back(module_.specialize(size));
      inputs_.push_back({std::move(shape), *std::move(elements)});
    }
  }

  Elements run(const Position& shape, int64_t count) {
    Elements result;
    Position position(shape.size());
    for (index_ = 0; index_ < count; ++index_) {
      result.push_back(
          std::visit([&](const auto& op) { return element(op, position); }, value_.producer()->operation));
      for (std::size_t axis = shape.size(); axis-- > 0;) {
        position[axis] = (position[axis] + 1) % shape[axis];
        if (position[axis] != 0) break;
      }
    }
    return result;
  }

 private:
  template <class Op>
  Dim element(const Op&, const Position&) {
    throw Unknown{};
  }

  Dim element(const Constant& op, const Position&) {
    const int64_t value = integer_at(op.weight->bytes().get(), value_.type(), index_);
    if (value_.type() == DataType::uint64 && value == INT64_MAX) throw Unknown{};
    return value;
  }

  Dim element(const Literal& op, const Position&) { return op.elements[index_]; }
  Dim element(const Iota&, const Position&) { return index_; }
  Dim element(const Reshape&, const Position&) {
    return inputs_[0].elements[checked(index_, std::ssize(inputs_[0].elements))];
  }
  Dim element(const Expand&, const Position& position) { return inputs_[0].at(position); }

  Dim element(const Transpose& op, const Position& position) {
    Position source(position.size());
    for (std::size_t axis = 0; axis < position.size(); ++axis) source[op.order[axis]] = position[axis];
    return inputs_[0].at(source);
  }

  Dim element(const Slice& op, Position position) {
    position[op.axis] = checked(op.start + position[op.axis] * op.step, inputs_[0].shape[op.axis]);
    return inputs_[0].at(position);
  }

  Dim element(const Concat& op, Position position) {
    for (const Table& input : inputs_) {
      if (position[op.axis] < input.shape[op.axis]) return input.at(position);
      position[op.axis] -= input.shape[op.axis];
    }
    throw Unknown{};
  }

  Dim element(const Gather& op, const Position& position) {
    Position source;
    std::size_t next = 1;
    for (const int axis : op.sources) {
      const int64_t extent = inputs_[0].shape[source.size()];
      const Dim index = axis == Gather::indexed ? inputs_[next++].at(position) : position[axis];
      source.push_back(checked(index.range().high < 0 ? index + extent : index, extent));
    }
    return inputs_[0].at(source);
  }

  Dim element(const Reduce& op, const Position&) {
    if (value_.count() != 1 || inputs_[0].elements.empty() || op.reducer > math::Reducer::min)
      throw Unknown{};
    static constexpr Formula formulas[] = {Formula::Add, Formula::Mul, Formula::Max, Formula::Min};
    Dim result = inputs_[0].elements[0];
    for (const Dim next : std::span(inputs_[0].elements).subspan(1)) {
      result = compute(formulas[static_cast<int>(op.reducer)], value_.type(), result, next, 0);
    }
    return result;
  }

  Dim element(const Map& op, const Position& position) {
    Elements values;
    for (const Table& input : inputs_) values.push_back(input.at(position));
    for (const math::Instruction& step : op.tape) {
      if (!is_integral(step.type) || step.formula == Formula::Constant) throw Unknown{};
      const auto [a, b, c] = step.operands;
      values.push_back(compute(step.formula, step.type, values[a], values[b], values[c]));
    }
    return values.back();
  }

  /// Sizes do not wrap round, so the result has to fit its type.
  Dim compute(Formula formula, DataType type, Dim a, Dim b, Dim c) {
    const Dim result = unbounded(formula, type == DataType::boolean, a, b, c);
    // A range ends where int64 does, so only a narrower bound can show that arithmetic stays inside it.
    const bool may_grow = formula == Formula::Add || formula == Formula::Sub || formula == Formula::Mul ||
                          formula == Formula::Neg || formula == Formula::Abs;
    const int widest = may_grow && !result.is_constant() ? 62 : 63;
    const int bits = std::min(8 * size_of(type) - (is_signed_integer(type) ? 1 : 0), widest);
    const int64_t high = INT64_MAX >> (63 - bits);
    suppose(less_equal(is_signed_integer(type) ? -high - 1 : 0, result));
    suppose(less_equal(result, high));
    return result;
  }

  Dim unbounded(Formula formula, bool boolean, Dim a, Dim b, Dim c) {
    switch (formula) {
      case Formula::Cast: return boolean && (a.range().low < 0 || a.range().high > 1) ? not_equal(a, 0) : a;
      case Formula::Neg: return -a;
      case Formula::Abs: return max(a, -a);
      case Formula::Relu: return max(a, 0);
      case Formula::Not: return negate(a);
      case Formula::Add: return a + b;
      case Formula::Sub: return a - b;
      case Formula::Mul: return a * b;
      case Formula::Max: return max(a, b);
      case Formula::Min: return min(a, b);
      case Formula::Clip: return min(max(a, b), c);
      case Formula::Equal: return equal(a, b);
      case Formula::Less: return less(a, b);
      case Formula::LessOrEqual: return less_equal(a, b);
      case Formula::Where: return select(a, b, c);
      case Formula::Div:
        suppose(less(0, b));
        return module_.assume(less_equal(0, a)) ? a / b : select(less(a, 0), -(-a / b), a / b);
      case Formula::Mod: suppose(less(0, b)); return a % b;
      case Formula::And: suppose(boolean ? 1 : 0); return both(a, b);
      case Formula::Or: suppose(boolean ? 1 : 0); return either(a, b);
      default: throw Unknown{};
    }
  }

  void suppose(Dim condition) {
    if (!module_.assume(condition)) throw Unknown{};
  }

  Value value_;
  Module& module_;
  std::vector<Table> inputs_;
  int64_t index_ = 0;
};

std::optional<Elements> try_to_evaluate(Value value, const Position& shape) try {
  return Evaluator(value).run(shape, *value.count().constant());
} catch (const Unknown&) {
  return std::nullopt;
} catch (const Undecided&) {
  return std::nullopt;
} catch (const ModelError&) {  // The arithmetic overflows, which a kernel's may.
  return std::nullopt;
}

}  // namespace

std::optional<std::vector<Dim>> Module::contents(Value value) {
  if (value.opaque() || !is_integral(value.type()) || value.count().range().low > max_symbolic_elements)
    return std::nullopt;
  if (const auto found = contents_.find(value.id()); found != contents_.end()) return found->second;
  if (value.producer() == nullptr) return parameter_contents(value);
  const auto shape = constants(value.shape());
  if (!shape || value.producer()->has_effects() || contents_depth_ > max_depth) return std::nullopt;
  ++contents_depth_;
  const std::optional<Elements> result = try_to_evaluate(value, *shape);
  --contents_depth_;
  return contents_[value.id()] = result;
}

}  // namespace supple::ir
