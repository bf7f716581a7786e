// The operators of ai.onnx.ml that take or give maps.

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "ops/containers/containers.hpp"
#include "ops/text/text.hpp"

namespace supple::ops {
namespace {

using namespace ir;

/// The vector in whichever of two attributes is given.
Tensor read_keys(Attributes& attributes, const char* integers_name, const char* strings_name) {
  const auto integers = attributes.integers(integers_name).value_or(std::vector<int64_t>());
  const auto strings =
      attributes.find<std::vector<std::string>>(strings_name).value_or(std::vector<std::string>());
  require<ModelError>(integers.empty() != strings.empty(), "it needs either {} or {}", integers_name,
                      strings_name);
  return integers.empty() ? make_strings(strings, {std::ssize(strings)})
                          : Tensor::view(integers, {std::ssize(integers)}).clone();
}

/// A key of either type as bytes, which stay where they are.
std::string_view key_at(const Tensor& keys, int64_t index) {
  if (keys.type() == DataType::string) return keys.values<String>()[index];
  return {reinterpret_cast<const char*>(&keys.values<int64_t>()[index]), sizeof(int64_t)};
}

void copy_element(const Tensor& source, int64_t from, const Tensor& target, int64_t to) {
  const int width = size_of(source.type());
  std::copy_n(static_cast<const std::byte*>(source.data()) + from * width, width,
              static_cast<std::byte*>(target.data()) + to * width);
}

/// Its elements are zeros or empty strings.
Tensor cleared_row(supple::Call call, DataType type, int64_t length) {
  Tensor row = call.set_output(0, type, {1, length});
  std::fill_n(static_cast<std::byte*>(row.data()), row.size_in_bytes(), std::byte{0});
  return row;
}

Expansion zip_map_operator(Attributes& attributes) {
  const auto keys =
      std::make_shared<const Tensor>(read_keys(attributes, "classlabels_int64s", "classlabels_strings"));
  const auto zip = [keys](supple::Call call) {
    ObjectStore& store = ObjectStore::current();
    for (float* row = call.input(0).values<float>().data(); Item & map : handles_of(call.output(0))) {
      map = store.add(DataType::map, {2});
      handles_of(*map)[0] = keys.get();
      handles_of(*map)[1] = store.add(Tensor(DataType::float32, keys->shape(), row));
      row += keys->size();
    }
  };
  return [=](const Call& call) {
    require_type(call[0], DataType::float32, "X");
    const Value x = call[0].rank() == 1 ? unsqueeze(call[0], 0) : call[0];
    require_rank(x, 2, "X");
    call.module.require(equal(x.size(1), keys->size()), "X has the shape {}, but there are {} labels",
                        {x.shape(), keys->size()});
    return run_on_host(call.module, "ZipMap", {x}, {exact(DataType::sequence, {x.size(0)})}, zip);
  };
}

Expansion dict_vectorizer_operator(Attributes& attributes) {
  struct Vocabulary {
    Tensor keys;
    std::unordered_multimap<std::string_view, int64_t> columns;
  };
  const auto vocabulary = std::make_shared<Vocabulary>(
      Vocabulary{read_keys(attributes, "int64_vocabulary", "string_vocabulary")});
  for (int64_t i = 0; i < vocabulary->keys.size(); ++i)
    vocabulary->columns.emplace(key_at(vocabulary->keys, i), i);

  const auto vectorize = [vocabulary](supple::Call call) {
    const Tensor& keys = *handles_of(call.input(0))[0];
    const Tensor& values = *handles_of(call.input(0))[1];
    require<RunError>(keys.type() == vocabulary->keys.type(),
                      "the map's keys are {}, but the vocabulary's are {}", keys.type(),
                      vocabulary->keys.type());
    const Tensor row = cleared_row(call, values.type(), vocabulary->keys.size());
    for (int64_t i = 0; i < keys.size(); ++i) {
      for (auto [column, end] = vocabulary->columns.equal_range(key_at(keys, i)); column != end; ++column)
        copy_element(values, i, row, column->second);
    }
  };
  return [=](const Call& call) {
    require_container(call[0], DataType::map);
    return run_on_host(call.module, "DictVectorizer", call.inputs, {of_any_rank()}, vectorize);
  };
}

/// A map's values as a row: in the order of their keys, or at those columns of a row of this `length`.
void spread(supple::Call call, DataType type, std::optional<int64_t> length) {
  const Tensor& key_tensor = *handles_of(call.input(0))[0];
  require<RunError>(key_tensor.type() == DataType::int64, "the map's keys are {}, but must be int64",
                    key_tensor.type());
  const std::span keys = key_tensor.values<int64_t>();
  const Tensor& given = *handles_of(call.input(0))[1];
  const Tensor& values = *ObjectStore::current().add(type, given.shape());
  convert_on_host(given, values);

  const Tensor row = cleared_row(call, type, length.value_or(std::ssize(keys)));
  if (type == DataType::string) std::ranges::fill(row.values<String>(), ObjectStore::current().add("0"));
  std::vector<int64_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t index) { return keys[index]; });
  for (int64_t place = 0; const int64_t index : order) {
    const int64_t column = length ? keys[index] : place++;
    require<RunError>(0 <= column && column < row.size(), "the key {} is outside [0, {})", column,
                      row.size());
    copy_element(values, index, row, column);
  }
}

Expansion cast_map_operator(Attributes& attributes) {
  constexpr DataType types[] = {DataType::float32, DataType::string, DataType::int64};
  const DataType type = types[attributes.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})];
  const int64_t limit = attributes.integer("max_map", 1);
  const auto length =
      attributes.choice("map_form", {"DENSE", "SPARSE"}) == 1 ? std::optional(limit) : std::nullopt;
  return [=](const Call& call) {
    require_container(call[0], DataType::map);
    return run_on_host(call.module, "CastMap", call.inputs, {unbounded(type, 2)},
                       [=](supple::Call run) { spread(run, type, length); });
  };
}

}  // namespace

void add_maps(Registry& ops) {
  ops.add("ai.onnx.ml::ZipMap", {.on_host = true}, zip_map_operator);
  ops.add("ai.onnx.ml::DictVectorizer", {.on_host = true, .containers = true}, dict_vectorizer_operator);
  ops.add("ai.onnx.ml::CastMap", {.on_host = true, .containers = true}, cast_map_operator);
}

}  // namespace supple::ops
