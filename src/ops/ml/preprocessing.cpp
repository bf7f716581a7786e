// Operators that pick, scale and repair features.

#include <cmath>

#include "ops/ml/lists.hpp"
#include "ops/slicing.hpp"

namespace supple::ops::ml {
namespace {

using namespace ir;

/// Exporters count on a vector's giving a matrix of one row.
Values array_feature_extractor_operator(const Call& call) {
  require_rank_at_least(call[0], 1, "X");
  require_type(call[1], DataType::int64, "Y");
  const Value x = call[0].rank() == 1 ? unsqueeze(call[0], 0) : call[0];
  return {take(x, flatten_from(call[1], 0), x.rank() - 1)};
}

Expansion binarizer_operator(Attributes& attributes) {
  return [threshold = attributes.real("threshold", 0)](const Call& call) -> Values {
    return {cast(is_less(threshold, widen_to_floats(call[0])), call[0].type())};
  };
}

Expansion feature_vectorizer_operator(Attributes& attributes) {
  const auto widths = attributes.get<std::vector<int64_t>>("inputdimensions");
  require<ModelError>(std::ssize(widths) == attributes.input_count(),
                      "inputdimensions has {} entries for {} inputs", widths.size(),
                      attributes.input_count());
  return [=](const Call& call) -> Values {
    Values parts;
    for (const Dim width : read_sizes(literal(call.module, {widths.begin(), widths.end()}))) {
      const Value x = call[parts.size()];
      const Value rows = x.rank() < 2 ? reshape(x, {1, x.count()}) : flatten_from(x, 1);
      parts.push_back(crop(cast(rows, DataType::float32), 1, 0, width));
    }
    return {concat(parts, 1)};
  };
}

Expansion imputer_operator(Attributes& attributes) {
  const Tensor imputed = only_one({find_vector<float>(attributes, "imputed_value_floats"),
                                   find_vector<int64_t>(attributes, "imputed_value_int64s")},
                                  "imputed_value_*");
  const float missing_float = attributes.real("replaced_value_float", 0);
  const int64_t missing_integer = attributes.integer("replaced_value_int64", 0);
  return [=](const Call& call) -> Values {
    const Value x = call[0];
    require_rank_at_least(x, 1, "X");
    require<ModelError>(is_float(imputed.type()) ? is_float(x.type()) : is_integer(x.type()),
                        "X is {}, but the imputed values are {}", x.type(), imputed.type());
    const Value is_missing = is_integer(x.type())
                                 ? is_equal(cast(x, DataType::int64), number(call.module, missing_integer))
                             : std::isnan(missing_float) ? apply(Formula::IsNaN, x)
                                                         : is_equal(x, missing_float);
    return {where(is_missing, per_feature(call.module, imputed, x.type(), x.size(-1), "imputed_value"), x)};
  };
}

Expansion normalizer_operator(Attributes& attributes) {
  return [order = attributes.choice("norm", {"MAX", "L1", "L2"})](const Call& call) -> Values {
    const Value x = feature_rows(call[0]);
    const auto sum = [](Value terms) { return reduce(terms, Reducer::sum, {1}); };
    const Value norm = order == 0   ? reduce(x, Reducer::max, {1})
                       : order == 1 ? sum(apply(Formula::Abs, x))
                                    : apply(Formula::Sqrt, sum(x * x));
    return {cast(reshape(x / where(is_equal(norm, 0), 1, norm), call[0].shape()), DataType::float32)};
  };
}

Expansion scaler_operator(Attributes& attributes) {
  const Tensor offset = find_vector<float>(attributes, "offset");
  const Tensor scale = find_vector<float>(attributes, "scale");
  return [=](const Call& call) -> Values {
    require_rank_at_least(call[0], 1, "X");
    Value y = widen_to_floats(call[0]);
    if (offset) y = y - per_feature(call.module, offset, y.type(), y.size(-1), "offset");
    if (scale) y = y * per_feature(call.module, scale, y.type(), y.size(-1), "scale");
    return {cast(y, DataType::float32)};
  };
}

}  // namespace

void add_preprocessing(Registry& ops) {
  ops.add("ai.onnx.ml::ArrayFeatureExtractor", {.inputs = 2}, array_feature_extractor_operator);
  ops.add("ai.onnx.ml::Binarizer", {}, binarizer_operator);
  ops.add("ai.onnx.ml::FeatureVectorizer", {.optional = Signature::many}, feature_vectorizer_operator);
  ops.add("ai.onnx.ml::Imputer", {}, imputer_operator);
  ops.add("ai.onnx.ml::Normalizer", {}, normalizer_operator);
  ops.add("ai.onnx.ml::Scaler", {}, scaler_operator);
}

}  // namespace supple::ops::ml
