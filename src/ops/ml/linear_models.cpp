// Linear models, and support vector machines, which are linear in their kernels.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/host.hpp"
#include "ops/ml/scores.hpp"

namespace supple::ops::ml {
namespace {

using namespace ir;

/// `parameters` in the type of `x`, as a matrix of `count` rows, each as long as one of `x`.
Value rows_like(Value x, const Tensor& parameters, int64_t count, const char* name) {
  const int64_t features = count > 0 ? parameters.size() / count : 0;
  require<ModelError>(count > 0 && features * count == parameters.size(),
                      "{} has {} entries, which are not {} rows", name, parameters.size(), count);
  x.module().unify(x.size(1), features, "X has the shape {}, but the model has {} features",
                   {x.shape(), features});
  return cast(reshape(constant(x.module(), parameters), {count, features}), x.type());
}

/// The `count` scores of each row. `intercepts` may be null.
Value affine(Value x, const Tensor& coefficients, const Tensor& intercepts, int64_t count) {
  const Value y = matmul(x, transpose_matrices(rows_like(x, coefficients, count, "coefficients")));
  return intercepts ? y + per_feature(x.module(), intercepts, x.type(), count, "the intercepts") : y;
}

Tensor get_floats(Attributes& attributes, const char* name) {
  return vector_of(attributes.get<std::vector<float>>(name));
}

Expansion linear_regressor_operator(Attributes& attributes) {
  const Tensor coefficients = get_floats(attributes, "coefficients");
  const Tensor intercepts = find_vector<float>(attributes, "intercepts");
  const int64_t targets = attributes.integer("targets", 1);
  return [=, transform = read_transform(attributes)](const Call& call) -> Values {
    return {transformed(affine(feature_rows(call[0]), coefficients, intercepts, targets), transform)};
  };
}

Expansion linear_classifier_operator(Attributes& attributes) {
  attributes.ignore("multi_class");  // It tells how the model was trained.
  const Tensor coefficients = get_floats(attributes, "coefficients");
  const Tensor intercepts = find_vector<float>(attributes, "intercepts");
  const Tensor labels = read_labels(attributes, "classlabels_ints");
  return [=, transform = read_transform(attributes)](const Call& call) -> Values {
    const Value x = feature_rows(call[0]);
    const bool has_margin =
        labels.size() == 2 &&
        (intercepts ? intercepts.size() == 1 : call.module.specialize(x.size(1)) == coefficients.size());
    const Value scores = has_margin ? both_margins(affine(x, coefficients, intercepts, 1))
                                    : affine(x, coefficients, intercepts, labels.size());
    return {winners(scores, labels), transformed(scores, transform)};
  };
}

/// The support vectors, and how a row is compared with them.
class Support {
 public:
  explicit Support(Attributes& attributes)
      : kernel_(static_cast<Kernel>(attributes.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}))),
        parameters_(list_of<float>(attributes, "kernel_params")),
        vectors_(vector_of(list_of<float>(attributes, "support_vectors"))) {
    require<ModelError>(parameters_.empty() || parameters_.size() == 3, "kernel_params needs 3 entries");
    parameters_.resize(3);
  }

  /// `[rows, count]`, in float64: a distance that comes from a product loses half its digits, and the terms
  /// of a decision nearly cancel.
  Value kernels(Value rows, int64_t count) const {
    const Value x = cast(rows, DataType::float64);
    const Value vectors = transpose_matrices(rows_like(x, vectors_, count, "support_vectors"));
    const Value products = matmul(x, vectors);
    const double gamma = parameters_[0];
    switch (kernel_) {
      case Kernel::linear: return products;
      case Kernel::polynomial:
        return ir::apply(Formula::Pow, products * gamma + parameters_[1], parameters_[2]);
      case Kernel::sigmoid: return apply(Formula::Tanh, products * gamma + parameters_[1]);
      case Kernel::radial: break;
    }
    const Value squares = reduce(x * x, Reducer::sum, {1}) + reduce(vectors * vectors, Reducer::sum, {0});
    return apply(Formula::Exp, apply(Formula::Relu, squares - products * 2) * -gamma);
  }

 private:
  enum class Kernel : std::uint8_t { linear, polynomial, radial, sigmoid };

  Kernel kernel_;
  std::vector<float> parameters_;
  Tensor vectors_;
};

Expansion svm_regressor_operator(Attributes& attributes) {
  const Tensor coefficients = get_floats(attributes, "coefficients");
  const Tensor rho = find_vector<float>(attributes, "rho");
  const int64_t count = attributes.integer("n_supports", 0);
  const bool gives_sign = attributes.flag("one_class");
  return
      [=, support = Support(attributes), transform = read_transform(attributes)](const Call& call) -> Values {
        const Value x = feature_rows(call[0]);
        const Value y = affine(count != 0 ? support.kernels(x, count) : x, coefficients, rho, 1);
        return {transformed(gives_sign ? cast(is_less(0, y), y.type()) * 2 - 1 : y, transform)};
      };
}

/// Class probabilities from `beats[i][j]`, the chance of class i against class j alone, by the second method
/// of Wu, Lin and Weng. It stops where libsvm does, since a trained model's outputs are those of that point.
void couple(std::span<const double> beats, std::span<double> p) {
  const int64_t count = std::ssize(p);
  std::vector<double> form(count * count);  // The quadratic form to minimise.
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; j < count; ++j) {
      if (i == j) continue;
      form[i * count + i] += beats[j * count + i] * beats[j * count + i];
      form[i * count + j] = -beats[j * count + i] * beats[i * count + j];
    }
  }
  std::vector<double> slopes(count);
  const auto evaluate = [&] {
    for (int64_t i = 0; i < count; ++i)
      slopes[i] = std::inner_product(p.begin(), p.end(), &form[i * count], 0.0);
    return std::inner_product(p.begin(), p.end(), slopes.begin(), 0.0);
  };
  std::ranges::fill(p, 1 / static_cast<double>(count));
  for (int64_t round = 0; round < std::max<int64_t>(100, count); ++round) {
    double value = evaluate();
    if (std::ranges::all_of(slopes, [&](double slope) { return std::abs(slope - value) * count < 0.005; }))
      return;
    for (int64_t i = 0; i < count; ++i) {
      const double step = (value - slopes[i]) / form[i * count + i];
      p[i] += step;
      for (int64_t j = 0; j < count; ++j) {
        slopes[j] = (slopes[j] + step * form[i * count + j]) / (1 + step);
        p[j] /= 1 + step;
      }
      value = std::inner_product(p.begin(), p.end(), slopes.begin(), 0.0);
    }
  }
}

/// Each pair of classes has a machine, whose decision is positive for the earlier.
class SvmClassifier {
 public:
  explicit SvmClassifier(Attributes& attributes)
      : support_(attributes),
        labels_(read_labels(attributes, "classlabels_ints")),
        coefficients_(get_floats(attributes, "coefficients")),
        rho_(get_floats(attributes, "rho")),
        slopes_(find_vector<float>(attributes, "prob_a")),
        offsets_(find_vector<float>(attributes, "prob_b")),
        counts_(list_of<int64_t>(attributes, "vectors_per_class")),
        transform_(read_transform(attributes)) {
    require<ModelError>(slopes_.size() == offsets_.size(), "prob_a and prob_b differ in length");
    if (counts_.empty()) return;
    const int64_t classes = labels_.size();
    const auto is_count = [&](int64_t count) { return 0 <= count && count <= coefficients_.size(); };
    require<ModelError>(
        classes > 1 && std::ssize(counts_) == classes && std::ranges::all_of(counts_, is_count),
        "vectors_per_class is {}, for {} classes", supple::to_string(counts_), classes);
    require<ModelError>(rho_.size() == classes * (classes - 1) / 2,
                        "rho needs an entry for each pair of classes");
  }

  Values operator()(const Call& call) const {
    Module& module = call.module;
    const Value x = feature_rows(call[0]);
    const int64_t classes = labels_.size();
    if (counts_.empty()) {
      const Value scores = affine(x, coefficients_, rho_, classes);
      return {winners(scores, labels_), transformed(scores, transform_)};
    }
    const Value decisions = decide(x);

    // Tables of `[rows, class, rival]` hold each pair's entry on both sides of the diagonal.
    const Value own = positions(module, classes, 0, 2);
    const Value rival = iota(module, classes);
    const Value low = ir::apply(Formula::Min, own, rival);
    const Value pair = low * (2.0 * classes - 3 - low) / 2 + ir::apply(Formula::Max, own, rival) - 1;
    const auto tabulate = [&](Value chances) {
      const Value table = take(chances, where(is_equal(own, rival), 0, pair), 1);
      return where(is_less(own, rival), table, where(is_equal(own, rival), 0, 1 - table));
    };
    const Value votes = reduce(tabulate(cast(is_less(0, decisions), DataType::int32)), Reducer::sum, {2});
    const Value label = winners(squeeze(votes, 2), labels_);
    if (!slopes_) return {label, transformed(classes == 2 ? both_margins(decisions) : decisions, transform_)};

    const Value logits =
        decisions * per_pair(module, slopes_, "prob_a") + per_pair(module, offsets_, "prob_b");
    const Value beats = tabulate(clip(apply(Formula::Sigmoid, -logits), 1e-7, 1 - 1e-7));
    const auto couple_rows = [classes](supple::Call host) {
      const std::span<const double> tables = host.input(0).values<double>();
      const std::span<double> p = host.output(0).values<double>();
      host.parallel(std::ssize(p) / classes, [&](int64_t row) {
        couple(tables.subspan(row * classes * classes, classes * classes), p.subspan(row * classes, classes));
      });
    };
    const HostResult probabilities = exact(DataType::float64, {x.size(0), classes});
    return {label,
            transformed(run_on_host(module, "Couple", {beats}, {probabilities}, couple_rows)[0], transform_)};
  }

 private:
  Value per_pair(Module& module, const Tensor& parameters, const char* name) const {
    return per_feature(module, parameters, DataType::float64, rho_.size(), name);
  }

  /// `[rows, pairs]`. A vector has a coefficient against each class but its own.
  Value decide(Value x) const {
    Module& module = x.module();
    const int64_t rivals = labels_.size() - 1;
    const Value kernels = support_.kernels(x, std::reduce(counts_.begin(), counts_.end()));
    const Value coefficients = transpose_matrices(rows_like(kernels, coefficients_, rivals, "coefficients"));
    Values sums;
    for (int64_t start = 0; const int64_t count : counts_) {
      sums.push_back(matmul(slice(kernels, 1, start, count), slice(coefficients, 0, start, count)));
      start += count;
    }
    Shape of_earlier;
    Shape of_later;
    for (int64_t earlier = 0; earlier < rivals; ++earlier) {
      for (int64_t later = earlier + 1; later <= rivals; ++later) {
        of_earlier.emplace_back(earlier * rivals + later - 1);
        of_later.emplace_back(later * rivals + earlier);
      }
    }
    const Value all = concat(sums, 1);
    return take(all, literal(module, of_earlier), 1) + take(all, literal(module, of_later), 1) +
           per_pair(module, rho_, "rho");
  }

  Support support_;
  Tensor labels_;
  Tensor coefficients_;
  Tensor rho_;
  Tensor slopes_;
  Tensor offsets_;
  std::vector<int64_t> counts_;
  Transform transform_;
};

}  // namespace

void add_linear_models(Registry& ops) {
  ops.add("ai.onnx.ml::LinearClassifier", {.outputs = 2}, linear_classifier_operator);
  ops.add("ai.onnx.ml::LinearRegressor", {}, linear_regressor_operator);
  ops.add("ai.onnx.ml::SVMClassifier", {.outputs = 2, .on_host = true},
          [](Attributes& attributes) -> Expansion { return SvmClassifier(attributes); });
  ops.add("ai.onnx.ml::SVMRegressor", {}, svm_regressor_operator);
}

}  // namespace supple::ops::ml
