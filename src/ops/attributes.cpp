#include "ops/attributes.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace supple::ops {

void require_counts(const Body& body, int inputs, int outputs) {
  require<ModelError>(
      std::ssize(body.declared_inputs) == inputs && std::ssize(body.declared_outputs) == outputs,
      "its graph has {} inputs and {} outputs, but needs {} and {}", body.declared_inputs.size(),
      body.declared_outputs.size(), inputs, outputs);
}

NodeInfo Attributes::describe() {
  NodeInfo node = identify_();
  for (Entry& entry : entries_) {
    entry.read = true;
    std::visit(
        [&]<class T>(const T& value) {
          if constexpr (std::is_constructible_v<Attribute, std::in_place_type_t<T>, T>) {
            node.attributes.emplace(entry.name, value);
          } else {
            fail<UnsupportedError>("the graph {}, which no custom operator can take", quote(entry.name));
          }
        },
        entry.value);
  }
  return node;
}

int Attributes::choice(std::string_view name, std::initializer_list<std::string_view> options) {
  const auto text = find<std::string>(name);
  if (!text) return 0;
  const auto* found = std::ranges::find(options, *text);
  if (found == options.end()) fail<UnsupportedError>("{}={}", name, quote(*text));
  return static_cast<int>(found - options.begin());
}

std::optional<DataType> Attributes::type(std::string_view name) {
  const auto number = find<int64_t>(name);
  return number ? std::optional(data_type_from_onnx(*number)) : std::nullopt;
}

void Attributes::ignore(std::string_view name) {
  for (Entry& entry : entries_) entry.read = entry.read || entry.name == name;
}

void Attributes::add(std::string name, Value value) {
  if (std::ranges::contains(entries_, name, &Entry::name)) {
    fail<ModelError>("attribute {} is given twice", quote(name));
  }
  entries_.push_back({std::move(name), std::move(value)});
}

std::vector<std::string> Attributes::unread() const {
  std::vector<std::string> names;
  for (const Entry& entry : entries_) {
    if (!entry.read) names.push_back(entry.name);
  }
  return names;
}

const Attributes::Value* Attributes::read(std::string_view name, std::size_t kind) {
  static constexpr const char* kinds[] = {"an integer", "a float", "a string", "a tensor", "a graph",
                                          "integers",   "floats",  "strings",  "graphs"};
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  if (entry == entries_.end()) return nullptr;
  require<ModelError>(entry->value.index() == kind, "attribute {} must be {}, not {}", name, kinds[kind],
                      kinds[entry->value.index()]);
  entry->read = true;
  return &entry->value;
}

void Attributes::missing(std::string_view name) { fail<ModelError>("attribute {} is missing", name); }

DataType data_type_from_onnx(int64_t number) {
  if (const TypeInfo* info = find_type(number); info != nullptr) return info->type;
  require<ModelError>(number > 0, "a tensor has no element type");
  require<UnsupportedError>(number != 14, "element type complex64");
  require<UnsupportedError>(number != 15, "element type complex128");
  fail<UnsupportedError>("element type number {}", number);
}

}  // namespace supple::ops
