// Operators that look categories up in a table.

#include <bit>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "base/elements.hpp"
#include "ops/host.hpp"
#include "ops/ml/lists.hpp"

namespace supple::ops::ml {
namespace {

using namespace ir;

/// Finds numbers or strings among fixed keys. NaN finds NaN, and of equal keys the last is found.
class Index {
 public:
  explicit Index(Tensor keys) : keys_(std::move(keys)) {
    for (int64_t i = 0; i < keys_.size(); ++i) {
      (keys_.type() == DataType::string ? strings_[keys_.values<String>()[i]] : numbers_[code(keys_, i)]) = i;
    }
  }

  const Tensor& keys() const { return keys_; }

  /// What is not found gets the position after the last key's, or is an error if `is_strict`.
  void find(const Tensor& x, std::span<int64_t> positions, bool is_strict) const {
    const auto look_up = [&](const auto& table, const auto& key, int64_t i) {
      const auto found = table.find(key);
      require<RunError>(found != table.end() || !is_strict, "element {} of X is in no category", i);
      positions[i] = found != table.end() ? found->second : keys_.size();
    };
    if (x.type() == DataType::string) {
      for (int64_t i = 0; const String text : x.values<String>()) look_up(strings_, text.view(), i++);
    } else {
      for (int64_t i = 0; i < x.size(); ++i) look_up(numbers_, code(x, i), i);
    }
  }

 private:
  /// Equal for equal numbers of one kind.
  static int64_t code(const Tensor& x, int64_t i) {
    if (is_integral(x.type())) return integer_at(x.data(), x.type(), i);
    const double number = number_at(x.data(), x.type(), i);
    return std::isnan(number) ? -1 : number == 0 ? 0 : std::bit_cast<int64_t>(number);
  }

  Tensor keys_;
  std::unordered_map<std::string_view, int64_t> strings_;
  std::unordered_map<int64_t, int64_t> numbers_;
};

Value positions_in(const std::shared_ptr<const Index>& index, Value x, bool is_strict = false) {
  const DataType type = index->keys().type();
  require<ModelError>(x.type() == type || (is_signed_integer(x.type()) && is_signed_integer(type)) ||
                          (is_float(x.type()) && is_float(type)),
                      "X is {}, but the keys are {}", x.type(), type);
  return run_on_host(x.module(), "LookUp", {x}, {exact(DataType::int64, x.shape())}, [=](supple::Call call) {
    index->find(call.input(0), call.output(0).values<int64_t>(), is_strict);
  })[0];
}

/// Maps each of `keys` to its value, and anything else to the one element of `otherwise`.
Expansion mapping(const Tensor& keys, const Tensor& values, const Tensor& otherwise) {
  require<ModelError>(keys.size() == values.size(), "it has {} keys, but {} values", keys.size(),
                      values.size());
  require<ModelError>(otherwise.size() == 1 && otherwise.type() == values.type(),
                      "the default must be one {}, as the values are", values.type());
  return [=, index = std::make_shared<const Index>(keys)](const Call& call) -> Values {
    const auto flat = [&](const Tensor& tensor) { return flatten_from(constant(call.module, tensor), 0); };
    return {take(concat({flat(values), flat(otherwise)}, 0), positions_in(index, call[0]), 0)};
  };
}

Tensor default_string(Attributes& attributes) {
  return vector_of(std::vector{attributes.find<std::string>("default_string").value_or("_Unused")});
}

Tensor default_integer(Attributes& attributes) {
  return vector_of(std::vector{attributes.integer("default_int64", -1)});
}

/// The input's type picks the direction.
Expansion two_way_mapping(Attributes& attributes, const Tensor& strings, const Tensor& integers) {
  return [encode = mapping(strings, integers, default_integer(attributes)),
          decode = mapping(integers, strings, default_string(attributes))](const Call& call) {
    return call[0].type() == DataType::string ? encode(call) : decode(call);
  };
}

Expansion category_mapper_operator(Attributes& attributes) {
  return two_way_mapping(attributes, vector_of(list_of<std::string>(attributes, "cats_strings")),
                         vector_of(list_of<int64_t>(attributes, "cats_int64s")));
}

Expansion label_encoder_operator(Attributes& attributes) {
  if (attributes.opset() < 2) {
    const auto classes = list_of<std::string>(attributes, "classes_strings");
    std::vector<int64_t> positions(classes.size());
    std::iota(positions.begin(), positions.end(), 0);
    return two_way_mapping(attributes, vector_of(classes), vector_of(positions));
  }
  const auto column = [&](const std::string& prefix) {
    return only_one({find_vector<std::string>(attributes, prefix + "_strings"),
                     find_vector<int64_t>(attributes, prefix + "_int64s"),
                     find_vector<float>(attributes, prefix + "_floats"),
                     attributes.find<Tensor>(prefix + "_tensor").value_or(Tensor())},
                    (prefix + "_*").c_str());
  };
  const Tensor keys = column("keys");
  const Tensor values = column("values");
  const Tensor text = default_string(attributes);
  const int64_t integer = attributes.integer("default_int64", -1);
  const float real = attributes.real("default_float", -0.0f);
  if (const auto given = attributes.find<Tensor>("default_tensor")) return mapping(keys, values, *given);
  if (values.type() == DataType::string) return mapping(keys, values, text);
  return mapping(keys, values, visit_type(values.type(), [&]<class T>(T) -> Tensor {
                   if constexpr (std::is_arithmetic_v<T> && std::is_signed_v<T>) {
                     return vector_of(
                         std::vector{std::is_integral_v<T> ? static_cast<T>(integer) : static_cast<T>(real)});
                   } else {
                     fail<ModelError>("the values cannot be {}", values.type());
                   }
                 }));
}

Expansion one_hot_encoder_operator(Attributes& attributes) {
  const auto index = std::make_shared<const Index>(only_one(
      {find_vector<std::string>(attributes, "cats_strings"), find_vector<int64_t>(attributes, "cats_int64s")},
      "cats_*"));
  return [index, is_strict = !attributes.flag("zeros", true)](const Call& call) -> Values {
    const Value x = call[0].type() == DataType::string ? call[0] : as_category(call[0]);
    const Value found = unsqueeze(positions_in(index, x, is_strict), x.rank());
    return {cast(is_equal(found, iota(call.module, index->keys().size())), DataType::float32)};
  };
}

}  // namespace

void add_encoders(Registry& ops) {
  ops.add("ai.onnx.ml::CategoryMapper", {.on_host = true}, category_mapper_operator);
  ops.add("ai.onnx.ml::LabelEncoder", {.on_host = true}, label_encoder_operator);
  ops.add("ai.onnx.ml::OneHotEncoder", {.on_host = true}, one_hot_encoder_operator);
}

}  // namespace supple::ops::ml
