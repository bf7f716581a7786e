// Operators that store elements at given positions.

#include "ops/common.hpp"

namespace supple::ops {
namespace {

using namespace ir;

/// How updates meet the data.
class Reduction {
 public:
  explicit Reduction(Attributes& attributes) {
    static constexpr std::optional<Reducer> reducers[] = {std::nullopt, Reducer::sum, Reducer::product,
                                                          Reducer::max, Reducer::min, Reducer::sum};
    const int choice = attributes.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
    reducer_ = reducers[choice];
    is_mean_ = choice == 5;
  }

  Value operator()(Value data, Value updates, const Values& indices, const Axes& sources) const {
    const Scatter how{sources, reducer_};
    const DataType type = data.type();
    require_type(updates, type, "updates");
    if (!is_mean_) return scatter(data, updates, indices, how);

    require<ModelError>(type != DataType::boolean, "a mean is not defined for bool");
    // A sum may need more room than its mean.
    const DataType wide = is_float(type) ? DataType::float64 : size_of(type) < 8 ? DataType::int64 : type;
    const auto ones = [&](Value like) { return filled(data.module(), wide, 1, like.shape()); };
    const Value sums = scatter(cast(data, wide), cast(updates, wide), indices, how);
    const Value counts = scatter(ones(data), ones(updates), indices, how);
    if (is_float(type)) return cast(sums / counts, type);
    return cast((sums - ir::apply(Formula::Mod, sums, counts)) / counts, type);
  }

 private:
  std::optional<Reducer> reducer_;
  bool is_mean_ = false;
};

Expansion scatter_elements_operator(Attributes& attributes) {
  return [axis = attributes.integer("axis", 0), store = Reduction(attributes)](const Call& call) -> Values {
    const Value data = call[0];
    const Value indices = call[1];
    const int indexed = resolve_axis(axis, data.rank());
    require_indices_inside(indices, data, indexed);
    Axes sources = axis_range(0, data.rank());
    sources[indexed] = Gather::indexed;
    return {store(data, with_shape(call[2], indices.shape(), "updates"), {indices}, sources)};
  };
}

Expansion scatter_nd_operator(Attributes& attributes) {
  return [store = Reduction(attributes)](const Call& call) -> Values {
    const Value data = call[0];
    const Value indices = call[1];
    require_rank_at_least(data, 1, "data");
    require_rank_at_least(indices, 1, "indices");
    const int64_t length = call.module.specialize(indices.size(-1));
    call.module.require(length <= data.rank() ? 1 : 0, "the indices {} do not fit the data {}",
                        {indices.shape(), data.shape()});
    const Shape tuples = sizes(indices, 0, indices.rank() - 1);
    const Shape rest = sizes(data, static_cast<int>(length));
    const Value updates = with_shape(call[2], join({tuples, rest}), "updates");

    // With the tuples along one axis, those that meet arrive in order.
    const Dim count = product(tuples);
    const Value table = reshape(indices, {count, length});
    Axes sources(length, Gather::indexed);
    Values components;
    for (int64_t i = 0; i < length; ++i) {
      components.push_back(along(squeeze(slice(table, 1, i, 1), 1), 0, 1 + static_cast<int>(rest.size())));
    }
    for (int i = 0; i < std::ssize(rest); ++i) sources.push_back(1 + i);
    return {store(data, reshape(updates, join({{count}, rest})), components, sources)};
  };
}

}  // namespace

void add_scattering(Registry& ops) {
  ops.add("Scatter", {.since = 9, .inputs = 3}, scatter_elements_operator);
  ops.add("ScatterElements", {.since = 11, .inputs = 3}, scatter_elements_operator);
  ops.add("ScatterND", {.since = 11, .inputs = 3}, scatter_nd_operator);
}

}  // namespace supple::ops
