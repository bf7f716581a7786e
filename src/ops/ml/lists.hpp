#pragma once

// The operators of ai.onnx.ml keep their parameters in attributes that are lists.

#include <supple/objects.hpp>

#include "ops/common.hpp"

namespace supple::ops::ml {

template <class T>
std::vector<T> list_of(Attributes& attributes, std::string_view name) {
  return attributes.find<std::vector<T>>(name).value_or(std::vector<T>());
}

/// A vector with its own copy of the elements.
template <class T>
Tensor vector_of(const std::vector<T>& elements) {
  if constexpr (std::is_same_v<T, std::string>) {
    return make_strings(elements, {std::ssize(elements)});
  } else {
    return Tensor::view(elements, {std::ssize(elements)}).clone();
  }
}

/// Null if the attribute is absent or empty.
template <class T>
Tensor find_vector(Attributes& attributes, std::string_view name) {
  const auto elements = list_of<T>(attributes, name);
  return elements.empty() ? Tensor() : vector_of(elements);
}

/// The one that is not null. `name` is what the attributes' names have in common.
Tensor only_one(std::initializer_list<Tensor> choices, const char* name);

/// A tensor's elements, which may have any type of numbers.
std::vector<double> numbers_in(const Tensor& tensor);

/// The constant `parameters` in `type`, as a vector of `count` or of one for all.
ir::Value per_feature(ir::Module& module, const Tensor& parameters, DataType type, ir::Dim count,
                      const char* name);

/// `[rows, features]` in the float type in which `x` is computed. A vector is one row.
ir::Value feature_rows(ir::Value x);

void add_encoders(Registry& ops);
void add_linear_models(Registry& ops);
void add_preprocessing(Registry& ops);
void add_trees(Registry& ops);

}  // namespace supple::ops::ml
