#include <numeric>

#include "base/error.hpp"
#include "ir/build.hpp"
#include "math/elements.hpp"

namespace supple::ir {
namespace {

using math::Formula;

int domain_of(DataType type) {
  return is_float(type)      ? math::floats
         : is_integer(type)  ? math::integers
         : is_integral(type) ? math::booleans
                             : 0;
}

Value value_like(Operand operand, Operand other) {
  return operand.value ? operand.value : scalar(other.value.module(), other.value.type(), operand.number);
}

/// `own` with each size that is not 1 replaced by that of `shape`.
Shape spelt_as(Shape own, const Shape& shape) {
  for (std::size_t back = 1; back <= own.size(); ++back) {
    if (Dim& size = own[own.size() - back]; size != 1) size = shape[shape.size() - back];
  }
  return own;
}

/// `Where` for the types that can only be moved.
Value choose(Value condition, Value if_true, Value if_false) {
  require<ModelError>(condition.type() == DataType::boolean, "the condition is {}, but must be bool",
                      condition.type());
  Module& module = condition.module();
  const Shape shape = broadcast_shapes(module, condition.shape(),
                                       broadcast_shapes(module, if_true.shape(), if_false.shape()));
  const Value both = concat({unsqueeze(expand(if_false, shape), 0), unsqueeze(expand(if_true, shape), 0)}, 0);
  Axes sources(shape.size() + 1);
  std::iota(sources.begin(), sources.end(), Gather::indexed);
  return gather(both, std::move(sources), {cast(condition, DataType::int32)}, shape);
}

}  // namespace

Shape broadcast_shapes(Module& module, const Shape& a, const Shape& b) {
  Shape shape = a.size() >= b.size() ? a : b;
  for (std::size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    Dim older = a[a.size() - back];
    Dim newer = b[b.size() - back];
    if (newer.newest_symbol() < older.newest_symbol()) std::swap(older, newer);
    Dim& size = shape[shape.size() - back];
    if (older == 1 || newer == 1 || module.assume(equal(older, newer))) {
      size = older == 1 ? newer : older;
    } else {
      module.require(either(equal(older, newer), either(equal(older, 1), equal(newer, 1))),
                     "the shapes {} and {} cannot broadcast", {a, b});
      size = select(equal(older, 1), newer, older);
    }
  }
  return shape;
}

Value fit(Value x, const Shape& shape) {
  return expand(x, x.rank() > std::ssize(shape) ? shape : spelt_as(x.shape(), shape));
}

Value cast(Value x, DataType type) {
  if (x.type() == type) return x;
  require<ModelError>(!holds_handles(x.type()) && !holds_handles(type), "{} cannot be converted to {}",
                      x.type(), type);
  if (is_narrow(x.type()) && type != math::wide_form(x.type()))
    return cast(cast(x, math::wide_form(x.type())), type);
  if (is_narrow(type)) {
    // A float64, or an integer that float32 cannot hold, must be rounded only once.
    const bool is_long = is_narrow_float(type) && size_of(x.type()) >= 4 && x.type() != DataType::float32;
    x = cast(x, is_long ? DataType::float64 : math::wide_form(type));
  }
  return x.module().emit(Map{{{Formula::Cast, type}}}, {x}, type, x.shape());
}

Value apply(Formula formula, Values operands) {
  const math::FormulaInfo& info = math::info_of(formula);
  Module& module = operands.at(0).module();
  const DataType type = operands.back().type();
  const DataType wide = math::compute_type(type);
  if (formula == Formula::Where && domain_of(type) == 0) return choose(operands[0], operands[1], operands[2]);
  require<ModelError>((info.domain & domain_of(type)) != 0, "{} is not defined for {}", info.name, type);

  Shape shape;
  math::Instruction instruction{formula, info.gives_boolean ? DataType::boolean : wide};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const bool is_condition = formula == Formula::Where && i == 0;
    const DataType expected = is_condition ? DataType::boolean : type;
    require<ModelError>(operands[i].type() == expected, "operand {} of {} is {}, but must be {}", i,
                        info.name, operands[i].type(), expected);
    shape = broadcast_shapes(module, shape, operands[i].shape());
    if (!is_condition) operands[i] = cast(operands[i], wide);
    instruction.operands[i] = static_cast<std::uint16_t>(i);
  }
  for (Value& operand : operands) {
    if (const Shape target = spelt_as(operand.shape(), shape); target != operand.shape()) {
      operand = module.emit(Expand{}, {operand}, operand.type(), target);
    }
  }
  const Value result = module.emit(Map{{instruction}}, std::move(operands), instruction.type, shape);
  return info.gives_boolean ? result : cast(result, type);
}

Value apply(Formula formula, Operand a, Operand b) {
  return apply(formula, Values{value_like(a, b), value_like(b, a)});
}

Value where(Value condition, Operand if_true, Operand if_false) {
  return apply(Formula::Where,
               Values{condition, value_like(if_true, if_false), value_like(if_false, if_true)});
}

}  // namespace supple::ir
