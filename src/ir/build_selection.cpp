// Operations that find positions or store at them, and random draws.

#include "base/error.hpp"
#include "base/memory.hpp"
#include "ir/build.hpp"

namespace supple::ir {
namespace {

Dim count_true(Value mask) {
  Module& module = mask.module();
  const bool is_short = module.assume(less_equal(mask.count(), INT32_MAX));
  const Value ones = cast(reshape(mask, {mask.count()}), is_short ? DataType::int32 : DataType::int64);
  const Value total = reduce(ones, math::Reducer::sum, {0});
  if (total.depends() == Depends::nothing) return module.read_scalar(total);
  // Even a small input is counted by a kernel, so that plans go by the count and not by each element.
  const Dim count = module.symbols().add_late({0, max_size});
  module.emit(Read{{count}}, {total});
  return count;
}

}  // namespace

Value locate(Value mask) {
  const Shape shape{mask.rank(), count_true(mask)};
  if (mask.rank() == 0) return expand(scalar(mask.module(), DataType::int64, 0), shape);
  return mask.module().emit(Locate{}, {mask}, DataType::int64, shape);
}

Value top(Value x, Dim count, Top how) {
  require<ModelError>(x.type() != DataType::boolean, "numbers are needed, not bool");
  Module& module = x.module();
  module.require(both(less_equal(0, count), less_equal(count, x.size(-1))),
                 "k is {}, but must be from 0 to {}", {count, x.size(-1)});
  if (count == 1 && how.largest) return reduce(x, math::Reducer::arg_max, {x.rank() - 1});
  Shape shape = x.shape();
  shape.back() = count;
  return module.emit(how, {cast(x, math::compute_type(x.type()))}, DataType::int64, std::move(shape));
}

Value search(Value totals, Value fractions) {
  return totals.module().emit(Search{}, {totals, fractions}, DataType::int64, fractions.shape());
}

Value scatter(Value data, Value updates, const Values& indices, Scatter how) {
  const DataType type = data.type();
  require<ModelError>(updates.type() == type, "the updates are {}, but the data is {}", updates.type(), type);
  const DataType wide = !how.reducer                ? type
                        : type == DataType::boolean ? DataType::int32
                                                    : math::compute_type(type);
  Values inputs{cast(data, wide), cast(updates, wide)};
  for (const Value index : indices) inputs.push_back(fit_indices(index, updates.shape()));
  return cast(data.module().emit(std::move(how), std::move(inputs), wide, data.shape()), type);
}

Value random(Module& module, DataType type, Shape shape, Random how) {
  return module.emit(how, {}, type, std::move(shape));
}

}  // namespace supple::ir
