// Operators that store elements at given positions.

#include "ops/windows.hpp"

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
    const Value counts = scatter(ones(data), ones(updates), indices, how);
    data = cast(data, wide);
    updates = cast(updates, wide);
    if (is_float(type)) return cast(scatter(data, updates, indices, how) / counts, type);
    // Integers have no wider type, so their quotients and remainders are added apart. The mean rounds down.
    const Value counts_of_updates = gather(counts, sources, indices, updates.shape());
    const auto sums = [&](Formula part) {
      return scatter(ir::apply(part, data, counts), ir::apply(part, updates, counts_of_updates), indices,
                     how);
    };
    const Value rest = sums(Formula::Remainder);
    return cast(sums(Formula::Div) + (rest - ir::apply(Formula::Mod, rest, counts)) / counts, type);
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

Expansion col2im_operator(Attributes& attributes) {
  return [sliding = Sliding(attributes)](const Call& call) -> Values {
    Module& module = call.module;
    const Value columns = call[0];
    require_rank(columns, 3, "input");
    const Shape image = read_sizes(call[1]);
    const Shape block = read_sizes(call[2]);
    require<ModelError>(!image.empty() && image.size() == block.size(),
                        "image_shape has {} entries, and block_shape {}", image.size(), block.size());
    module.require(less(0, product(block)), "block_shape {} is empty", {block});
    const auto zeros = [&](const Shape& shape) { return filled(module, columns.type(), 0, shape); };
    const Windows windows = sliding.stated(zeros(join({{1, 1}, image})), zeros(join({{1, 1}, block})));

    // Each tap is added to the pixel from which a convolution would take it, and padding to one past the end.
    const Dim pixels = product(image);
    const Value numbered = reshape(iota(module, pixels) - number(module, pixels), join({{1, 1}, image}));
    const Value sources = patches(numbered, windows, 0) + number(module, pixels);
    const Dim blocks = product(sizes(sources, 2, sources.rank() - 1));
    const Shape planes{columns.size(0), columns.size(1) / product(block)};
    const Value taps = with_shape(columns, {planes[0], planes[1] * product(block), blocks}, "input");
    const Value targets = flatten_from(move_axis(sources, sources.rank() - 1, 2), 0);
    const Value sums =
        scatter(zeros(join({planes, {pixels + 1}})), reshape(taps, join({planes, targets.shape()})),
                {targets}, {{0, 1, Gather::indexed}, Reducer::sum});
    return {reshape(slice(sums, 2, 0, pixels), join({planes, image}))};
  };
}

Expansion max_unpool_operator(Attributes& attributes) {
  return [sliding = Sliding(attributes)](const Call& call) -> Values {
    Module& module = call.module;
    const Value x = call[0];
    Shape shape = x.shape();
    for (int axis = 2; const Window& window : sliding.stated(x, {})) {
      Dim& size = shape[axis++];
      size = (size - 1) * window.stride + reach(window) - window.pad_before - window.pad_after;
    }
    shape = read_sizes(call[2] ? call[2] : literal(module, shape));
    require<ModelError>(std::ssize(shape) == x.rank(), "output_shape has {} entries, but needs {}",
                        shape.size(), x.rank());
    const Value indices = flatten_from(with_shape(call[1], x.shape(), "I"), 0);
    require_within(indices, 0, product(shape) - 1, "I");
    const Value zeros = filled(module, x.type(), 0, {product(shape)});
    return {reshape(scatter(zeros, flatten_from(x, 0), {indices}, {{Gather::indexed}}), shape)};
  };
}

}  // namespace

void add_scattering(Registry& ops) {
  ops.add("Scatter", {.since = 9, .inputs = 3}, scatter_elements_operator);
  ops.add("ScatterElements", {.since = 11, .inputs = 3}, scatter_elements_operator);
  ops.add("ScatterND", {.since = 11, .inputs = 3}, scatter_nd_operator);
  ops.add("Col2Im", {.since = 18, .inputs = 3}, col2im_operator);
  ops.add("MaxUnpool", {.since = 9, .inputs = 2, .optional = 1}, max_unpool_operator);
}

}  // namespace supple::ops
