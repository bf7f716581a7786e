// Einsum multiplies its operands from left to right, each pair as one batched matrix product.

#include <algorithm>
#include <map>

#include "ops/common.hpp"

namespace supple::ops {
namespace {

using namespace ir;

/// A letter, or for the axes of an ellipsis a negative number that counts from its end.
using Label = int;
using Labels = std::vector<Label>;

bool contains(const Labels& labels, Label label) { return std::ranges::contains(labels, label); }

/// The subscripts of one tensor.
struct Subscripts {
  Labels letters;
  std::optional<int> ellipsis;  ///< How many letters come before it.

  explicit Subscripts(std::string_view text) {
    while (!text.empty()) {
      const char c = text[0];
      const bool is_letter = ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z');
      require<ModelError>(is_letter || (text.starts_with("...") && !ellipsis), "the equation cannot have {}",
                          quote(text));
      if (is_letter) {
        letters.push_back(c);
      } else {
        ellipsis = static_cast<int>(letters.size());
      }
      text.remove_prefix(is_letter ? 1 : 3);
    }
  }

  /// With `count` axes for the ellipsis.
  Labels spelt_out(int count) const {
    Labels labels = letters;
    for (int back = 1; ellipsis && back <= count; ++back) labels.insert(labels.begin() + *ellipsis, -back);
    return labels;
  }
};

/// A tensor whose axes have distinct labels.
struct Factor {
  Value value;
  Labels labels;

  int axis_of(Label label) const {
    return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
  }

  Shape sizes_of(const Labels& some) const {
    Shape shape;
    for (const Label label : some) shape.push_back(value.size(axis_of(label)));
    return shape;
  }

  Value in_order(std::initializer_list<Labels> groups) const {
    Axes order;
    for (const Labels& group : groups) {
      for (const Label label : group) order.push_back(axis_of(label));
    }
    return transpose(value, order);
  }
};

/// Takes the diagonal of the axes that share a label.
Factor make_factor(Value x, const Labels& labels) {
  Factor factor{x, {}};
  Shape shape;
  Axes sources;
  for (int axis = 0; axis < x.rank(); ++axis) {
    sources.push_back(factor.axis_of(labels[axis]));
    if (sources.back() == std::ssize(shape)) {
      factor.labels.push_back(labels[axis]);
      shape.push_back(x.size(axis));
    }
    x.module().unify(x.size(axis), shape[sources.back()], "the axes of {} that share a letter differ",
                     {x.shape()});
  }
  Values indices;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(labels, labels[axis]) == 1) continue;
    indices.push_back(
        positions(x.module(), shape[sources[axis]], sources[axis], static_cast<int>(shape.size())));
    sources[axis] = Gather::indexed;
  }
  if (!indices.empty()) factor.value = gather(x, sources, indices, shape);
  return factor;
}

/// Sums over the axes whose labels are in neither list.
Factor sum_others(const Factor& factor, const Labels& needed, const Labels& also_needed = {}) {
  Axes axes;
  Labels kept;
  for (const Label label : factor.labels) {
    if (contains(needed, label) || contains(also_needed, label)) {
      kept.push_back(label);
    } else {
      axes.push_back(factor.axis_of(label));
    }
  }
  return {drop_axes(reduce(factor.value, Reducer::sum, axes), axes), kept};
}

Factor multiply(Factor a, Factor b, const Labels& needed) {
  a = sum_others(a, needed, b.labels);
  b = sum_others(b, needed, a.labels);
  Labels batch, rows, inner, columns;
  for (const Label label : a.labels) {
    (!contains(b.labels, label) ? rows : contains(needed, label) ? batch : inner).push_back(label);
  }
  for (const Label label : b.labels) {
    if (!contains(a.labels, label)) columns.push_back(label);
  }
  const Shape depth = broadcast_shapes(a.value.module(), a.sizes_of(inner), b.sizes_of(inner));
  const auto matrices = [&](const Factor& factor, const Labels& own) {
    const Shape leading = factor.sizes_of(batch);
    const Value x =
        expand(factor.in_order({batch, own, inner}), join({leading, factor.sizes_of(own), depth}));
    return reshape(x, join({leading, {product(factor.sizes_of(own)), product(depth)}}));
  };
  const Value left = matrices(a, rows);
  const Value right = transpose_matrices(matrices(b, columns));
  const Value y = inner.empty() ? left * right : matmul(left, right);
  const Shape shape = join({sizes(y, 0, y.rank() - 2), a.sizes_of(rows), b.sizes_of(columns)});
  for (const Labels& part : {rows, columns}) batch.insert(batch.end(), part.begin(), part.end());
  return {reshape(y, shape), batch};
}

struct Equation {
  std::vector<Subscripts> inputs;
  Subscripts output{"..."};

  explicit Equation(std::string text) {
    std::erase(text, ' ');
    const std::size_t arrow = text.find("->");
    std::map<Label, int> uses;
    for (const auto part : std::views::split(text.substr(0, arrow) + ",", ',')) {
      inputs.emplace_back(std::string_view(part.begin(), part.end()));
      for (const Label letter : inputs.back().letters) ++uses[letter];
    }
    inputs.pop_back();
    if (arrow != std::string::npos) output = Subscripts(text.substr(arrow + 2));
    for (const auto& [letter, count] : uses) {
      if (arrow == std::string::npos && count == 1) output.letters.push_back(letter);
    }
    for (const Label letter : output.letters) {
      require<ModelError>(uses.contains(letter) && std::ranges::count(output.letters, letter) == 1,
                          "the output's letter {} must be in an input, and in the output once",
                          static_cast<char>(letter));
    }
  }
};

Expansion einsum_operator(Attributes& attributes) {
  const Equation equation(attributes.get<std::string>("equation"));
  require<ModelError>(std::ssize(equation.inputs) == attributes.input_count(),
                      "the equation has {} operands, but the node has {}", equation.inputs.size(),
                      attributes.input_count());
  return [=](const Call& call) -> Values {
    require<ModelError>(call[0].type() != DataType::boolean, "Einsum is not defined for bool");
    std::vector<Factor> factors;
    int ellipsis_axes = 0;
    for (const Subscripts& subscripts : equation.inputs) {
      const Value x = call[factors.size()];
      require_type(x, call[0].type(), "an input");
      const int unnamed = x.rank() - static_cast<int>(subscripts.letters.size());
      require<ModelError>(unnamed == 0 || (unnamed > 0 && subscripts.ellipsis),
                          "{} letters do not fit the shape {}", subscripts.letters.size(),
                          to_string(x.shape()));
      ellipsis_axes = std::max(ellipsis_axes, unnamed);
      factors.push_back(make_factor(widen(x), subscripts.spelt_out(unnamed)));
    }
    const Labels output = equation.output.spelt_out(ellipsis_axes);
    Factor result = factors[0];
    for (std::size_t i = 1; i < factors.size(); ++i) {
      Labels needed = output;
      for (const Factor& later : std::span(factors).subspan(i + 1)) {
        needed.insert(needed.end(), later.labels.begin(), later.labels.end());
      }
      result = multiply(result, factors[i], needed);
    }
    return {cast(sum_others(result, output).in_order({output}), call[0].type())};
  };
}

}  // namespace

void add_einsum(Registry& ops) {
  ops.add("Einsum", {.since = 12, .optional = Signature::many}, einsum_operator);
}

}  // namespace supple::ops
