// Operators that combine the elements along axes.

#include "ops/common.hpp"

namespace supple::ops {
namespace {

using namespace ir;

template <Reducer reducer>
Value plain(Value x, const Axes& axes) {
  return reduce(x, reducer, axes);
}

Value sum(Value x, const Axes& axes) {
  require<ModelError>(x.type() != DataType::boolean, "numbers are needed, not bool");
  return reduce(x, Reducer::sum, axes);
}

/// Integers are divided before they are added, since their sum may not fit. The mean rounds towards zero.
Value average(Value x, const Axes& axes) {
  if (!is_integer(x.type())) return mean(x, axes);
  if (size_of(x.type()) < 8) return mean(cast(x, DataType::int64), axes);
  Dim terms = 1;
  for (const int axis : axes) terms = terms * x.size(axis);
  const Value count = number(x.module(), terms, x.type());
  const Value remainders = sum(ir::apply(Formula::Remainder, x, count), axes);
  const Value whole = sum(x / count, axes) + remainders / count;
  const Value rest = apply(Formula::Sign, ir::apply(Formula::Remainder, remainders, count));
  return whole + where(is_less(apply(Formula::Sign, whole) * rest, 0), rest, 0);
}

Value l1(Value x, const Axes& axes) { return sum(apply(Formula::Abs, widen(x)), axes); }

Value sum_square(Value x, const Axes& axes) {
  x = widen(x);
  return sum(x * x, axes);
}

Value l2(Value x, const Axes& axes) { return apply(Formula::Sqrt, sum_square(widen_to_floats(x), axes)); }
Value log_sum(Value x, const Axes& axes) { return apply(Formula::Log, sum(widen_to_floats(x), axes)); }

/// The greatest element is taken out first, so that no power overflows.
Value log_sum_exp(Value x, const Axes& axes) {
  x = widen_to_floats(x);
  const Value greatest = reduce(x, Reducer::max, axes);
  const Value shift = where(is_less(apply(Formula::Abs, greatest), infinity), greatest, 0);
  return log_sum(apply(Formula::Exp, x - shift), axes) + shift;
}

struct Reduction {
  const char* name;
  Value (*function)(Value x, const Axes& axes);  ///< Keeps the axes, and may give a wider type.
  int axes_input_since = 18;
};

constexpr Reduction reductions[] = {
    {"ReduceSum", sum, 13},
    {"ReduceMean", average},
    {"ReduceProd", plain<Reducer::product>},
    {"ReduceMax", plain<Reducer::max>},
    {"ReduceMin", plain<Reducer::min>},
    {"ReduceL1", l1},
    {"ReduceL2", l2},
    {"ReduceSumSquare", sum_square},
    {"ReduceLogSum", log_sum},
    {"ReduceLogSumExp", log_sum_exp},
};

Expansion reduce_operator(const Reduction& reduction, Attributes& attributes) {
  const ListArgument argument(attributes, "axes", 1, reduction.axes_input_since);
  const bool keeps_axes = attributes.flag("keepdims", true);
  const bool none_means_all = !attributes.flag("noop_with_empty_axes");
  return [=, &reduction](const Call& call) -> Values {
    const Value x = call[0];
    const Value list = argument.find(call);
    Axes axes = list ? read_axes(list, x.rank()) : Axes();
    if (axes.empty() && none_means_all) axes = axis_range(0, x.rank());
    const Value y = cast(reduction.function(x, axes), x.type());
    return {keeps_axes ? y : drop_axes(y, axes)};
  };
}

template <Reducer first, Reducer last>
Expansion arg_operator(Attributes& attributes) {
  const int64_t named_axis = attributes.integer("axis", 0);
  const bool keeps_axis = attributes.flag("keepdims", true);
  const Reducer reducer = attributes.flag("select_last_index") ? last : first;
  return [=](const Call& call) -> Values {
    const int axis = resolve_axis(named_axis, call[0].rank());
    const Value y = reduce(call[0], reducer, {axis});
    return {keeps_axis ? y : squeeze(y, axis)};
  };
}

template <Reducer reducer>
Expansion cumulative_operator(Attributes& attributes) {
  const bool exclusive = attributes.flag("exclusive");
  const bool backwards = attributes.flag("reverse");
  return [=](const Call& call) -> Values {
    require<ModelError>(call[0].type() != DataType::boolean, "numbers are needed, not bool");
    const Axes axes = read_axes(call[1], call[0].rank());
    require<ModelError>(axes.size() == 1, "axis must be one value, not {}", axes.size());
    return {accumulate(call[0], {reducer, axes[0], exclusive, backwards})};
  };
}

/// log(exp(a) + exp(b))
Value log_add_exp(Value a, Value b) {
  const Value greater = ir::apply(Formula::Max, a, b);
  const Value is_finite = is_less(apply(Formula::Abs, greater), infinity);
  return greater + apply(Formula::Softplus, ir::apply(Formula::Min, a, b) - where(is_finite, greater, 0));
}

/// Each round doubles the stretch that an element covers, by adding the one that ends where its own starts.
Expansion log_cum_sum_exp_operator(Attributes& attributes) {
  return [named_axis = attributes.integer("axis", 0)](const Call& call) -> Values {
    Module& module = call.module;
    const Value x = widen_floats(call[0]);
    const int axis = resolve_axis(named_axis, x.rank());
    const Values y =
        for_each_step(module, ceil_log2(x.size(axis)), {x}, [&](Value round, const Values& sums) {
          const Value source = iota(module, x.size(axis)) - ir::apply(Formula::ShiftLeft, 1, round);
          const Value earlier = take(sums[0], apply(Formula::Relu, source), axis);
          const Value has_earlier = along(is_at_most(0, source), axis, x.rank());
          return Trip{{where(has_earlier, log_add_exp(earlier, sums[0]), sums[0])}};
        });
    return {cast(y[0], call[0].type())};
  };
}

}  // namespace

void add_reductions(Registry& ops) {
  for (const Reduction& reduction : reductions) {
    ops.add(reduction.name, {.optional = 1},
            [&reduction](Attributes& attributes) { return reduce_operator(reduction, attributes); });
  }
  ops.add("ArgMax", {}, arg_operator<Reducer::arg_max, Reducer::arg_max_last>);
  ops.add("ArgMin", {}, arg_operator<Reducer::arg_min, Reducer::arg_min_last>);
  ops.add("CumSum", {.since = 11, .inputs = 2}, cumulative_operator<Reducer::sum>);
  ops.add("CumProd", {.since = 26, .inputs = 2}, cumulative_operator<Reducer::product>);
  ops.add("LogCumSumExp", {.since = 29}, log_cum_sum_exp_operator);
}

}  // namespace supple::ops
