#include "ops/ml/lists.hpp"

#include <algorithm>

#include "base/elements.hpp"

namespace supple::ops::ml {

using namespace ir;

Tensor only_one(std::initializer_list<Tensor> choices, const char* name) {
  const auto is_given = [](const Tensor& choice) { return static_cast<bool>(choice); };
  const auto count = std::ranges::count_if(choices, is_given);
  require<ModelError>(count == 1, "it needs one attribute of the kind {}, but has {}", name, count);
  return *std::ranges::find_if(choices, is_given);
}

std::vector<double> numbers_in(const Tensor& tensor) {
  require<ModelError>(!holds_handles(tensor.type()), "numbers are needed, not {}", tensor.type());
  std::vector<double> numbers(tensor.size());
  for (int64_t i = 0; double& number : numbers) number = number_at(tensor.data(), tensor.type(), i++);
  return numbers;
}

Value per_feature(Module& module, const Tensor& parameters, DataType type, Dim count, const char* name) {
  const Value vector = cast(constant(module, parameters), type);
  return parameters.size() == 1 ? reshape(vector, {}) : with_shape(vector, {count}, name);
}

Value feature_rows(Value x) {
  if (x.rank() == 1) x = unsqueeze(x, 0);
  require_rank(x, 2, "X");
  return widen_to_floats(x);
}

}  // namespace supple::ops::ml
